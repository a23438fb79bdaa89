"""Importing the providers' libraries, which takes seconds."""

import contextlib
import gc
import time
from collections.abc import Iterator

from split_merge.drivers.base import Meter


@contextlib.contextmanager
def untimed_import(meter: Meter) -> Iterator[None]:
    """Keep an import out of the attempt's `timeout`. It makes no garbage, so the collector rests meanwhile."""
    started, collecting = time.monotonic(), gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()
        meter.extend(time.monotonic() - started)
