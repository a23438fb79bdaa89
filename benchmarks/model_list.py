"""Measure the bill of `model: [cheap, strong]` beside the strong model's alone.

    uv run python -m benchmarks.model_list [DRIVER ...]

The cheap model costs a tenth, and gets a fifth of the files wrong. The strong one makes no mistake. By arithmetic, the
list costs a tenth plus a fifth of the strong model's bill. Both models are scripted, and are billed by the bytes that
they are sent and write: see tests/support/billing.py.
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks import billed
from benchmarks.bench import HEADER, Row
from tests.support.model import Conversation
from tests.support.repo import Repo

CHEAP, STRONG = "claude-haiku-5-5", "claude-sonnet-5-6"
FILES, PRICE_SHARE, ONE_WRONG_IN = 100, 0.1, 5


def bill(repo: Repo, driver: str, models: list[str]) -> float:
    wrong = repo.git("ls-files").split()[::ONE_WRONG_IN]

    def script(talk: Conversation) -> dict:
        return billed.editor(set(wrong) if talk.body["model"] == CHEAP else set())(talk)

    run = billed.billed_run(repo, script, prompt="Rename the values.", check=billed.CHECK, driver=driver, model=models)
    return sum(billed.dollars(STRONG, usage) * (PRICE_SHARE if model == CHEAP else 1) for model, usage in run.charged)


def rows(repo: Repo, driver: str) -> Iterator[Row]:
    alone, listed = bill(repo, driver, [STRONG]), bill(repo, driver, [CHEAP, STRONG])
    arithmetic = alone * (PRICE_SHARE + 1 / ONE_WRONG_IN)
    work, measured = f"`{driver}`: {FILES} files of 8 kB", f"${listed:.3f}"
    yield Row(work, measured, f"the strong model alone: ${alone:.3f}", "under half", listed < alone / 2)
    yield Row(work, measured, f"the arithmetic: ${arithmetic:.3f}", "within 5%", abs(listed / arithmetic - 1) < 0.05)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("drivers", nargs="*", metavar="DRIVER", default=["api", "claude"], help="api or claude")
    drivers = parser.parse_args().drivers
    with tempfile.TemporaryDirectory() as directory:
        repo = billed.modules(Path(directory).resolve(), FILES)
        print(HEADER)
        for driver in drivers:
            print(*rows(repo, driver), sep="\n", flush=True)


if __name__ == "__main__":
    main()
