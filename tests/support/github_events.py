"""Event payloads for the GitHub stand-in, and the environment of a job that they start."""

import json

from tests.support.github_api import HOME, REPOSITORY
from tests.support.github_git import NULL
from tests.support.github_server import TOKEN


def plain(github):
    """For `workflow_dispatch` and `schedule`."""
    return {"repository": github.get_repository({})}


def pull_request(github, number):
    return plain(github) | {"action": "synchronize", "number": number, "pull_request": github.get_pull({}, number)}


def issue_comment(github, number, body="Please run.", user="someone"):
    issue = {"number": number, "pull_request": {"url": f"{github.base}/pulls/{number}"}}
    return plain(github) | {"action": "created", "issue": issue, "comment": {"body": body, "user": {"login": user}}}


def review_comment(github, number, comment):
    return pull_request(github, number) | {"action": "created", "comment": comment}


def workflow_run(github, number):
    """The end of a run for a pull request."""
    pull = github.get_pull({}, number)
    head = pull["head"]
    run = {
        "event": "pull_request",
        "head_sha": head["sha"],
        "head_branch": head["ref"],
        "repository": HOME,
        "head_repository": head["repo"],
        "pull_requests": [{key: pull[key] for key in ("number", "head", "base")}] if head["repo"] == HOME else [],
    }
    return plain(github) | {"action": "completed", "workflow_run": run}


def merge_group(github, base, head):
    refs = {"base_ref": "refs/heads/main", "head_ref": f"refs/heads/gh-readonly-queue/main/pr-1-{base}"}
    return plain(github) | {"action": "checks_requested", "merge_group": {"base_sha": base, "head_sha": head, **refs}}


def push(github, branch, before=NULL):
    after = github.git.tip(branch)
    commits = {"before": before, "after": after or NULL, "head_commit": after and {"id": after}}
    return plain(github) | {"ref": f"refs/heads/{branch}", "deleted": not after, **commits}


def environ(github, folder, event, payload, *, branch="main", run_id=1, **more):
    """Write the payload into `folder`, and return the variables that the runner would set."""
    path = folder / f"event-{run_id}.json"
    path.write_text(json.dumps(payload))
    return {
        "GITHUB_ACTIONS": "true",
        "GITHUB_ACTOR": "someone",
        "GITHUB_API_URL": github.url,
        "GITHUB_EVENT_NAME": event,
        "GITHUB_EVENT_PATH": str(path),
        "GITHUB_REF": f"refs/heads/{branch}",
        "GITHUB_REPOSITORY": REPOSITORY,
        "GITHUB_RUN_ATTEMPT": "1",
        "GITHUB_RUN_ID": str(run_id),
        "GITHUB_SERVER_URL": github.url,
        "GITHUB_SHA": github.git.tip(branch) or "",
        "GITHUB_TOKEN": TOKEN,
        **more,
    }
