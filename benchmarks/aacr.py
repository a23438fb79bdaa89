"""Turn AACR-Bench into cases for `split-merge replay`, one file for each repository, and perhaps replay them all.

    uv run python -m benchmarks.aacr positive_samples.json DIR [--only OWNER/NAME] [--replay FLAG ...]

The data is `dataset/positive_samples.json` of https://github.com/alibaba/aacr-bench (Apache-2.0): review comments by
people and by models, which its annotators checked. Its own scorer also has a model compare the words. This one matches
by place alone, with the same line either way, so the figure is an upper bound on that scorer's recall.
"""

import argparse
import json
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path


def as_case(sample: dict) -> dict:
    """A comment on removed text has no line in the head, and is left out."""
    expect = []
    for comment in (comment for comment in sample["comments"] if comment["side"] == "right"):
        first, last = sorted((comment["from_line"], comment["to_line"]))
        place = {"path": comment["path"], "line": max(1, first - 1), "end_line": last + 1}
        expect.append({**place, "note": f"{comment['category']}: {comment['note']}"})
    return {"base": sample["source_commit"], "head": sample["target_commit"], "expect": expect}


def replay(url: str, cases: Path, flags: list[str]) -> Counter[str]:
    """Replay one repository's cases in a clone beside them, and give the counts."""
    clone = cases.with_suffix("")
    if not clone.exists():
        subprocess.run(["git", "clone", "--quiet", "--", url, clone], check=True)
    arguments = ["replay", "--cases", cases, "--out", f"{clone}.result", "--json", *flags]
    ran = subprocess.run([sys.executable, "-Pm", "split_merge", *arguments], cwd=clone, stdout=subprocess.PIPE)
    if ran.returncode not in (0, 1):
        raise SystemExit(ran.returncode)
    report = json.loads(ran.stdout)
    unreviewed = sum(bool(change["error"]) for change in report["changes"])
    cost = sum(change["cost_usd"] or 0 for change in report["changes"])
    return Counter(report["score"], not_reviewed=unreviewed, cost_usd=cost)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("samples", type=Path)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--only", action="append", metavar="OWNER/NAME", help="take just this repository")
    parser.add_argument(
        "--replay", nargs=argparse.REMAINDER, help="clone each, and replay it with the flags that follow"
    )
    arguments = parser.parse_args()

    by_url = defaultdict(list)
    for sample in json.loads(arguments.samples.read_bytes()):
        # Without an expectation it would count as clean, which nobody said.
        if (case := as_case(sample))["expect"]:
            by_url[sample["githubPrUrl"].partition("/pull/")[0]].append(case)
    urls = {"/".join(url.split("/")[-2:]): url for url in sorted(by_url)}
    if unknown := set(arguments.only or ()) - urls.keys():
        parser.error(f"the data has no repository {min(unknown)}")
    arguments.directory.mkdir(parents=True, exist_ok=True)
    total: Counter[str] = Counter()
    for name in arguments.only or urls:
        cases, file = by_url[urls[name]], arguments.directory.resolve() / f"{name.replace('/', '+')}.jsonl"
        file.write_text("".join(f"{json.dumps(case)}\n" for case in cases))
        total.update(cases=len(cases), labels=sum(len(case["expect"]) for case in cases))
        if arguments.replay is not None:
            total.update(replay(urls[name], file, arguments.replay))
    print(json.dumps(total))


if __name__ == "__main__":
    main()
