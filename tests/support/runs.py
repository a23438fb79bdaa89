"""Running an edit in this process, also as shards or under a cancel scope, and reading what came of it."""

from dataclasses import replace

import anyio

from split_merge import Task
from split_merge.model.shard import Shard
from split_merge.run.commands import perform_merge
from split_merge.run.engine import execute
from split_merge.run.options import Options
from split_merge.run.startup import open_run
from tests.support.repo import USUAL_KEYS

ALL = {"everything": True}


def sh(script, *arguments):
    return ["sh", "-c", script, *(["-", *arguments] if arguments else [])]


def options_for(repo, using=None, *, cached=False, select=None, out=None, **keys):
    cache = {"cache": cached, "cache_dir": repo.cache if cached else None}
    task = Task(**{**USUAL_KEYS, **keys})
    return Options(repo.env, repo.root, task=task, driver=using, out=out or repo.out, **cache, **(select or {}))


def run_with(options, scope=None):
    async def run():
        async with open_run(options) as context:
            with scope() if scope else anyio.CancelScope():
                return (await execute(context, options)).result

    return anyio.run(run)


def shard(repo, which, folder=None, *, using=None, **keys):
    """Run one shard, such as "1/2", and give its folder."""
    out = repo.beside / (folder or f"shard-{which.partition('/')[0]}")
    run_with(replace(options_for(repo, using, out=out, **keys), shard=Shard.parse(which)))
    return out


def merged(options, folders, *, trusted=False):
    return perform_merge(options, folders, trust_folders=trusted)[0].result


def sharded(repo, using=None, count=2, **keys):
    """Run shards, and give the result of their merge, which is in `repo.out`."""
    folders = [shard(repo, f"{number}/{count}", using=using, **keys) for number in range(1, count + 1)]
    return merged(options_for(repo, **keys), folders)


def handed(result):
    return sorted(path for attempt in result.subagents for path in attempt.paths)


def landed(repo, path):
    """A file as the patch leaves it."""
    repo.git("apply", "--index", repo.out / "changes.patch")
    content = repo.read(path).decode() if (repo.root / path).exists() else None
    repo.git("reset", "-q", "--hard")
    return content
