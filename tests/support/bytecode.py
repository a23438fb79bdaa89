"""The action's modules, compiled once for all the jobs under `act`, each of which installs them anew."""

import atexit
import importlib.util
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from functools import cache
from pathlib import Path
from py_compile import PycInvalidationMode, compile

from tests.support.repo import PROJECT

_LIST_IMPORTS = """
import importlib, pkgutil, sys, anyio, split_merge
anyio.run(anyio.sleep, 0)
for module in pkgutil.walk_packages(split_merge.__path__, "split_merge."):
    if not module.name.startswith(("split_merge.__main__", "split_merge.drivers.api", "split_merge.mcp")):
        importlib.import_module(module.name)
print(*(getattr(module, "__file__", "") for module in sys.modules.values()), sep="\\n")
"""


@cache
def compiled():
    """A folder of bytecode: `src` to lay over the project's, and `site-packages` to lay over an installation's.

    Python checks each file against the hash of its source, so it cannot stand in for other code.
    """
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder)
    packages = Path(sysconfig.get_path("purelib"))
    imported = subprocess.check_output([sys.executable, "-I", "-c", _LIST_IMPORTS], env={}, text=True).splitlines()
    libraries = [Path(file) for file in imported if file.startswith(str(packages)) and file.endswith(".py")]
    for base, sources in ((packages.parent, libraries), (PROJECT, (PROJECT / "src").rglob("*.py"))):
        for source in sources:
            target = importlib.util.cache_from_source(folder / source.relative_to(base))
            compile(source, target, invalidation_mode=PycInvalidationMode.CHECKED_HASH)
    return folder
