"""Measure the bytes that each model driver sends, and what they would cost, beside the first release.

    uv run python -m benchmarks.bill [DRIVER ...]

The model is scripted, and its prompt cache is modelled: see tests/support/billing.py. Bytes are not quality.
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks import billed
from benchmarks.bench import HEADER, Row
from benchmarks.billed import RELEASED, Bill, billed_run
from tests.support.repo import Repo

CONCERNS = ("Missing access checks", "Errors that are swallowed", "Queries in a loop")
KILOBYTES = {"api": 545, "claude": 650}
BYTES_A_BYTE = {"api": 1.6, "claude": 1.7}
THREE_CONCERNS = 1.6


def measure(django: Repo, modules: Repo, **keys) -> dict[str, Bill]:
    review = {"kind": "review", "prompt": "Review this change for defects.", **keys}
    paths = modules.git("ls-files").split()
    wrong = set(paths[4::8])
    return {
        "one concern": billed_run(django, billed.searcher, concerns=CONCERNS[:1], **review),
        "three concerns": billed_run(django, billed.searcher, concerns=CONCERNS, **review),
        "the edit": billed_run(modules, billed.editor(wrong), prompt="Rename the values.", check=billed.CHECK, **keys),
    }


def rows(driver: str, django: Repo, modules: Repo, now: dict[str, Bill], then: dict[str, Bill]) -> Iterator[Row]:
    def row(work, show, target, met) -> Row:
        return Row(f"`{driver}`: {work}", show(now), f"{RELEASED}: {show(then)}", target, met)

    def covered(bills) -> int:
        return billed.files_sent(django, bills["one concern"].heard)

    def times_one(bills) -> float:
        return bills["three concerns"].dollars / bills["one concern"].dollars

    changed = len(django.git("diff", "--name-only", "main").split())
    source = sum(len(modules.read(path)) for path in modules.git("ls-files").split())
    yield row(
        f"review of {changed} Django files, one concern",
        lambda bills: f"{bills['one concern'].sent / 1000:,.0f} kB, ${bills['one concern'].dollars:.3f}",
        f"under {KILOBYTES[driver]} kB, every changed line",
        now["one concern"].sent < KILOBYTES[driver] * 1000 and covered(now) == changed,
    )
    yield row(
        "three concerns on the same files",
        lambda bills: f"{times_one(bills):.2f} times one concern, ${bills['three concerns'].dollars:.3f}",
        f"under {THREE_CONCERNS} times",
        times_one(now) < THREE_CONCERNS,
    )
    yield row(
        "edit of 60 files of 8 kB, 7 wrong once",
        lambda bills: f"{bills['the edit'].sent / source:.2f} bytes a source byte, ${bills['the edit'].dollars:.2f}",
        f"under {BYTES_A_BYTE[driver]}",
        now["the edit"].sent / source < BYTES_A_BYTE[driver],
    )
    yield row(
        f"forecast over bill for {', '.join(now)}",
        lambda bills: ", ".join(f"{bill.forecast / bill.dollars:.2f}" for bill in bills.values()),
        "0.5 to 2",
        all(0.5 <= bill.forecast / bill.dollars <= 2 for bill in now.values()),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("drivers", nargs="*", metavar="DRIVER", default=list(KILOBYTES), help="api or claude")
    drivers = parser.parse_args().drivers
    if unknown := set(drivers) - KILOBYTES.keys():
        parser.error(f"there is no model driver called {min(unknown)}")
    with tempfile.TemporaryDirectory() as directory:
        scratch = Path(directory).resolve()
        django, modules = billed.django_change(scratch), billed.modules(scratch, 60)
        then = measure(django, modules, source=billed.released_source(scratch))
        print(HEADER)
        for driver in drivers:
            print(*rows(driver, django, modules, measure(django, modules, driver=driver), then), sep="\n", flush=True)


if __name__ == "__main__":
    main()
