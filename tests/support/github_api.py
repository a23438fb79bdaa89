"""The endpoints of the GitHub stand-in, and the state behind them. Answers hold the fields that a client needs."""

import base64
import pickle
import re
import threading
from collections import defaultdict
from datetime import UTC, datetime, timedelta

from tests.support.github_git import NULL, BareRepository
from tests.support.github_rules import Rejected, accept, check_body, check_inline, suggested

OWNER, REPOSITORY, NODE_ID = "org", "org/project", "R_project"
BOT = "github-actions[bot]"
HOME = {"id": 1, "node_id": NODE_ID, "name": "project", "full_name": REPOSITORY, "owner": {"login": OWNER}}
FORK = {"id": 2, "node_id": "R_fork", "name": "project", "full_name": "guest/project", "owner": {"login": "guest"}}
ROUTES = []


def route(method, path):
    def register(endpoint):
        ROUTES.append((method, re.compile(path), endpoint))
        return endpoint

    return register


def _one(items, **fields):
    for item in items:
        if all(str(item[key]) == str(value) for key, value in fields.items()):
            return item
    raise Rejected(404, "Not Found")


class Api:
    def __init__(self, bare):
        self.git = BareRepository(bare)
        self.url = ""
        self.lock = threading.RLock()
        self.login = BOT
        self.default_branch = "main"
        self.comments, self.reviews, self.review_comments, self.pulls = [], [], [], []
        self.roles = {"someone": "write"}
        """Everyone else may read."""
        self.issue_events, self.runs, self.reruns = [], {}, []
        self.fork_pushed_at = "2000-01-01T00:00:00Z"
        self.may_resolve = True
        self.may_read_contents = True
        self.huge_diffs = set()
        """A comment on one of these paths gets its whole review rejected."""
        self.protected = set()
        self.may_open_pulls = True
        self.listing_limit = 100_000
        self.tree_limit = 1_000
        """The most entries that one request may add to a tree."""
        self._last_id = 1000

    def save(self, path):
        """Write all that GitHub knows but the git objects, for a stand-in in another process to `load`."""
        known = vars(Api(self.git.path)).keys() - {"git", "lock", "url"}
        path.write_bytes(pickle.dumps({name: getattr(self, name) for name in known}))

    def load(self, path):
        vars(self).update(pickle.loads(path.read_bytes()))

    def _next_id(self):
        self._last_id += 1
        return self._last_id

    @property
    def base(self):
        return f"{self.url}/repos/{REPOSITORY}"

    def now(self):
        """A clock that ticks whenever it is read."""
        return f"{datetime(2025, 1, 1, tzinfo=UTC) + timedelta(seconds=self._next_id()):%Y-%m-%dT%H:%M:%SZ}"

    # What people do.

    def open_pull(self, branch, base="main", *, fork=False, user="someone", title="Work", body=""):
        """A fork's branch is kept in the same repository, as GitHub keeps its commits."""
        number = len(self.pulls) + 1
        about = {"title": title, "body": body, "user": {"login": user}, "state": "open", "merged_at": None}
        about["labels"] = []
        self.pulls.append({"number": number, "branch": branch, "target": base, "fork": fork, **about})
        return number

    def merge_pull(self, number):
        """Squash it, and leave the branch."""
        pull = _one(self.pulls, number=number)
        head = self.git.tip(pull["branch"])
        squashed = self.git.write_commit(f"{head}^{{tree}}", [self.git.tip(pull["target"])], pull["title"])
        self.git.move(pull["target"], squashed)
        pull.update(state="closed", merged_at="2025-01-01T00:00:00Z", last_head=head)

    def add_comment(self, number, body, user="someone"):
        with self.lock:
            self.comments.append(
                self._new("issues", number, user) | {"body": body, "issue_url": f"{self.base}/issues/{number}"}
            )
            return self.comments[-1]

    def reply(self, first, body, user="someone"):
        """Answer in the thread that the review comment `first` began."""
        place = {key: first[key] for key in ("path", "line", "side", "commit_id", "pull_request_url")}
        new = self._new("pulls", first["pull_request_url"].rpartition("/")[2], user)
        self.review_comments.append(new | place | {"body": body, "in_reply_to_id": first["id"]})
        return self.review_comments[-1]

    def reword(self, comment, body, user):
        comment.update(body=body, editor={"login": user}, updated_at=self.now())

    def label(self, number, name, user="someone", *, event="labeled"):
        pull = _one(self.pulls, number=number)
        others = [label for label in pull["labels"] if label["name"] != name]
        pull["labels"] = others + [{"name": name}] * (event == "labeled")
        about = {"event": event, "actor": {"login": user}, "label": {"name": name}, "created_at": self.now()}
        self.issue_events.append({"number": number, **about})

    def finish_run(self, run_id, head, conclusion, workflow=1):
        ending = {"status": "completed", "conclusion": conclusion}
        self.runs[run_id] = {"id": run_id, "workflow_id": workflow, "head_sha": head, **ending}

    @property
    def threads(self):
        return [comment for comment in self.review_comments if "in_reply_to_id" not in comment]

    def accept_suggestions(self, number):
        """Commit every suggestion that is not outdated, in one batch."""
        branch = _one(self.pulls, number=number)["branch"]
        head, by_path = self.git.tip(branch), defaultdict(list)
        for comment in self.list_review_comments({}, number):
            if comment["line"] and suggested(comment["body"]) is not None:
                by_path[comment["path"]].append(comment)
        modes = {path: mode for path, mode, *_ in self.git.entries(head, "-r")}
        files = {path: (accept(self.git.read(head, path), found), modes[path]) for path, found in by_path.items()}
        return self.git.commit(branch, files, message="Apply suggestions from code review")

    # Comments and reviews.

    @route("GET", r"/issues/(\d+)/comments")
    def list_comments(self, _, number):
        _one(self.pulls, number=number)
        return [comment for comment in self.comments if comment["issue_url"].endswith(f"/{number}")]

    @route("POST", r"/issues/(\d+)/comments")
    def create_comment(self, given, number):
        _one(self.pulls, number=number)
        check_body(given["body"])
        return self.add_comment(number, given["body"], self.login)

    @route("PATCH", r"/(issues|pulls)/comments/(\d+)")
    def edit_comment(self, given, kind, name):
        check_body(given["body"])
        comment = _one(self.comments if kind == "issues" else self.review_comments, id=name)
        self.reword(comment, given["body"], self.login)
        return comment

    @route("DELETE", r"/issues/comments/(\d+)")
    def delete_comment(self, _, name):
        self.comments.remove(_one(self.comments, id=name))

    @route("GET", r"/pulls/(\d+)/comments")
    def list_review_comments(self, _, number):
        """A comment is outdated here as soon as its file changes."""
        head = self.get_pull({}, number)["head"]["sha"]
        comments = [comment for comment in self.review_comments if comment["pull_request_url"].endswith(f"/{number}")]
        changed = {commit: self.git.changed(commit, head) for commit in {comment["commit_id"] for comment in comments}}
        outdated = {"line": None, "start_line": None}
        return [
            comment | outdated if comment["path"] in changed[comment["commit_id"]] else comment for comment in comments
        ]

    @route("POST", r"/pulls/(\d+)/reviews")
    def create_review(self, given, number):
        pull = self.get_pull({}, number)
        commit = given.get("commit_id", pull["head"]["sha"])
        if given.get("event") == "COMMENT" and not given.get("body"):
            raise Rejected(422, "Unprocessable Entity", "Body is required")
        comments = given.get("comments", [])
        hunks = {path: self.git.hunks(pull["base"]["sha"], commit, path) for path in {c["path"] for c in comments}}
        if self.huge_diffs & hunks.keys():
            raise Rejected(422, "Unprocessable Entity", "Diff entry is too large")
        for comment in comments:
            check_inline(comment, hunks[comment["path"]])
        shared = {"user": {"login": self.login}, "commit_id": commit, "pull_request_url": pull["url"]}
        state = "COMMENTED" if "event" in given else "PENDING"
        self.reviews.append({"id": self._next_id(), "body": given.get("body", ""), "state": state, **shared})
        self.review_comments += [self._new("pulls", number, self.login) | comment | shared for comment in comments]
        return self.reviews[-1]

    @route("POST", r"/pulls/(\d+)/comments/(\d+)/replies")
    def create_reply(self, given, _, first):
        check_body(given["body"])
        return self.reply(_one(self.threads, id=first), given["body"], self.login)

    # People, labels and workflow runs.

    @route("GET", "/collaborators/([^/]+)/permission")
    def get_permission(self, _, login):
        role = self.roles.get(login, "none" if login.endswith("[bot]") else "read")
        return {"permission": {"maintain": "write", "triage": "read"}.get(role, role), "role_name": role}

    @route("GET", r"/issues/(\d+)/events")
    def list_events(self, _, number):
        return [event for event in self.issue_events if event["number"] == int(number)]

    @route("GET", "/actions/runs")
    def list_runs(self, given):
        runs = [run for run in self.runs.values() if run["head_sha"] == given["head_sha"]]
        return {"total_count": len(runs), "workflow_runs": runs}

    @route("GET", r"/actions/runs/(\d+)")
    def get_run(self, _, run_id):
        return _one(self.runs.values(), id=run_id) | {"url": f"{self.base}/actions/runs/{run_id}"}

    @route("POST", r"/actions/runs/(\d+)/rerun(-failed-jobs)?")
    def rerun(self, _, run_id, only_failed):
        run = _one(self.runs.values(), id=run_id)
        if run["status"] != "completed":
            raise Rejected(403, "This workflow is already running")
        if only_failed and run["conclusion"] == "success":
            raise Rejected(403, "This workflow run cannot be retried")
        run.update(status="queued", conclusion=None)
        self.reruns.append(run["id"])
        return {}

    @route("GET", "/contents/(.+)")
    def get_contents(self, given, path):
        if not self.may_read_contents:
            raise Rejected(403, "Resource not accessible by integration")
        content = base64.b64encode(self.git.read(given.get("ref", self.default_branch), path)).decode()
        return {"type": "file", "path": path, "encoding": "base64", "content": content}

    # Pull requests.

    @route("GET", "")
    def get_repository(self, _):
        return HOME | {"url": self.base, "default_branch": self.default_branch}

    @route("GET", r"/pulls/(\d+)")
    def get_pull(self, _, number):
        pull = _one(self.pulls, number=number)
        head = pull.get("last_head") or self.git.tip(pull["branch"])
        source = FORK | {"pushed_at": self.fork_pushed_at} if pull["fork"] else HOME
        return {key: pull[key] for key in ("number", "title", "body", "user", "state", "merged_at", "labels")} | {
            "draft": pull.get("draft", False),
            "updated_at": pull.get("updated_at", f"{datetime.now(UTC):%Y-%m-%d}T00:00:00Z"),
            "url": f"{self.base}/pulls/{number}",
            "html_url": f"{self.url}/{REPOSITORY}/pull/{number}",
            "head": {"ref": pull["branch"], "sha": head, "repo": source},
            "base": {"ref": pull["target"], "sha": self.git.tip(pull["target"]), "repo": HOME},
        }

    @route("GET", "/pulls")
    def list_pulls(self, given):
        def matches(pull):
            head = f"{(FORK if pull['fork'] else HOME)['owner']['login']}:{pull['branch']}"
            wanted = (given.get("head", head), given.get("base", pull["target"]))
            return wanted == (head, pull["target"]) and given.get("state", "open") in (pull["state"], "all")

        pulls = [self.get_pull({}, pull["number"]) for pull in reversed(self.pulls) if matches(pull)]
        if given.get("sort") == "updated":
            pulls.sort(key=lambda pull: pull["updated_at"], reverse=given.get("direction") == "desc")
        return pulls

    @route("POST", "/pulls")
    def create_pull(self, given):
        if not self.may_open_pulls:
            raise Rejected(403, "GitHub Actions is not permitted to create or approve pull requests.")
        check_body(given["body"])
        if self.list_pulls({"head": f"{OWNER}:{given['head']}", "base": given["base"]}):
            raise Rejected(422, "Validation Failed", {"code": "custom", "message": "A pull request already exists"})
        if not (self.git.tip(given["head"]) and self.git.tip(given["base"])):
            raise Rejected(422, "Validation Failed", {"code": "invalid", "field": "head"})
        number = self.open_pull(given["head"], given["base"], user=self.login, title=given["title"], body=given["body"])
        return self.get_pull({}, number)

    @route("PATCH", r"/pulls/(\d+)")
    def edit_pull(self, given, number):
        check_body(given.get("body", ""))
        _one(self.pulls, number=number).update(given)
        return self.get_pull({}, number)

    # Git data.

    @route("GET", r"/compare/(\w+)\.\.\.(\w+)")
    def compare(self, _, base, head):
        ahead, behind = self.git.is_ancestor(base, head), self.git.is_ancestor(head, base)
        return {"status": "identical" if ahead and behind else "ahead" if ahead else "behind" if behind else "diverged"}

    @route("POST", "/git/blobs")
    def create_blob(self, given):
        content = base64.b64decode(given["content"]) if given.get("encoding") == "base64" else given["content"].encode()
        return self._object("blobs", self.git.write_blob(content))

    @route("GET", r"/git/trees/(\w+)")
    def get_tree(self, given, name):
        entries = list(self.git.entries(name, *(["-r", "-t"] if "recursive" in given else [])))
        limit = self.listing_limit if "recursive" in given else len(entries)
        tree = [dict(zip(("path", "mode", "type", "sha"), entry, strict=True)) for entry in entries[:limit]]
        return self._object("trees", name) | {"tree": tree, "truncated": len(entries) > limit}

    @route("POST", "/git/trees")
    def create_tree(self, given):
        if len(given["tree"]) > self.tree_limit:
            raise Rejected(422, "Sorry, your request timed out. It's likely that your input was too large to process.")
        entries = []
        for entry in given["tree"]:
            if ("sha" in entry) == bool(entry.get("content")):
                raise Rejected(
                    422, "Must supply either tree.sha or tree.content. Request will be rejected if both are."
                )
            name = entry["sha"] if "sha" in entry else self.git.write_blob(entry["content"].encode())
            entries.append((entry["path"], entry["mode"], name))
        return self.get_tree({}, self.git.write_tree(given.get("base_tree"), entries))

    @route("GET", r"/git/commits/(\w+)")
    def get_commit(self, _, name):
        tree, parents, message = self.git.git("show", "-s", "--format=%T%n%P%n%B", name).split("\n", 2)
        parents = [self._object("commits", parent) for parent in parents.split()]
        about = {"message": message, "tree": self._object("trees", tree), "parents": parents}
        about["author"] = {"name": self.login, "email": f"{self.login}@users.noreply.github.com", "date": self.now()}
        return self._object("commits", name) | about

    @route("POST", "/git/commits")
    def create_commit(self, given):
        return self.get_commit({}, self.git.write_commit(given["tree"], given["parents"], given["message"]))

    @route("GET", "/git/ref/heads/(.+)")
    def get_ref(self, _, branch):
        if not (tip := self.git.tip(branch)):
            raise Rejected(404, "Not Found")
        target = self._object("commits", tip) | {"type": "commit"}
        return {"ref": f"refs/heads/{branch}", "url": f"{self.base}/git/refs/heads/{branch}", "object": target}

    @route("POST", "/git/refs")
    def create_ref(self, given):
        branch = given["ref"].removeprefix("refs/heads/")
        if self.git.tip(branch):
            raise Rejected(422, "Reference already exists")
        return self._push(branch, given["sha"], force=True)

    @route("PATCH", "/git/refs/heads/(.+)")
    def update_ref(self, given, branch):
        if not self.git.tip(branch):
            raise Rejected(422, "Reference does not exist")
        return self._push(branch, given["sha"], force=given.get("force", False))

    def graphql(self, given):
        if "viewer" in given["query"]:
            return {"data": {"viewer": {"login": self.login}}}
        if "pullRequests" in given["query"]:
            return self._merged_pulls(given["variables"])
        if answer := self._about_comments(given["query"], given["variables"]):
            return answer
        arguments = given["variables"]["input"]
        assert "updateRefs" in given["query"] and arguments["repositoryId"] == NODE_ID
        (update,) = arguments["refUpdates"]
        branch = update["name"].removeprefix("refs/heads/")
        try:
            if "beforeOid" in update and update["beforeOid"] != (self.git.tip(branch) or NULL):
                raise Rejected(422, "The ref is not at beforeOid")
            self._push(branch, update["afterOid"], force=update.get("force", False))
        except Rejected as rejected:
            return {"data": {"updateRefs": None}, "errors": [{"message": rejected.body["message"]}]}
        return {"data": {"updateRefs": {"clientMutationId": None}}}

    def _about_comments(self, query, variables):
        if "resolveReviewThread" in query:
            if not self.may_resolve:
                return {"data": None, "errors": [{"type": "FORBIDDEN", "message": "Resource not accessible"}]}
            _one(self.threads, node_id=variables["thread"].removeprefix("T"))["resolved"] = True
            return {"data": {"resolveReviewThread": {"clientMutationId": None}}}
        if "reviewThreads" in query:
            nodes = [
                {"id": f"T{name}", "isResolved": "resolved" in first, "comments": {"nodes": [{"id": name}]}}
                for first in self.threads
                if first["pull_request_url"].endswith(f"/{variables['number']}") and (name := first["node_id"])
            ]
            end = int(variables["after"] or 0) + 100
            page = {
                "nodes": nodes[end - 100 : end],
                "pageInfo": {"hasNextPage": end < len(nodes), "endCursor": str(end)},
            }
            return {"data": {"repository": {"pullRequest": {"reviewThreads": page}}}}
        if "editor" in query:
            found = (_one(self.comments + self.review_comments, node_id=name) for name in variables["ids"])
            return {"data": {"nodes": [{"author": one["user"], "editor": one.get("editor")} for one in found]}}
        return None

    def _merged_pulls(self, variables):
        def actor(user):
            login = user["login"].removesuffix("[bot]")
            return {"__typename": "User" if login == user["login"] else "Bot", "login": login}

        def node(comment):
            editor = comment.get("editor")
            return {"body": comment["body"], "author": actor(comment["user"]), "editor": editor and actor(editor)}

        merged = [pull["number"] for pull in reversed(self.pulls) if pull["merged_at"]][: variables["pulls"]]
        comments = {number: self.list_comments({}, number)[: variables["comments"]] for number in merged}
        nodes = [{"number": number, "comments": {"nodes": list(map(node, comments[number]))}} for number in merged]
        return {"data": {"repository": {"pullRequests": {"nodes": nodes}}}}

    def _new(self, kind, number, user):
        name, now = self._next_id(), self.now()
        anchor = f"issuecomment-{name}" if kind == "issues" else f"discussion_r{name}"
        page = f"{self.url}/{REPOSITORY}/pull/{number}#{anchor}"
        links = {"url": f"{self.base}/{kind}/comments/{name}", "html_url": page}
        return {
            "id": name,
            "node_id": f"C{name}",
            "user": {"login": user},
            "created_at": now,
            "updated_at": now,
        } | links

    def _push(self, branch, commit, *, force):
        if branch in self.protected:
            raise Rejected(422, f"Protected branch update failed for refs/heads/{branch}.")
        if not force and not self.git.is_ancestor(self.git.tip(branch), commit):
            raise Rejected(422, "Update is not a fast forward")
        if any(path.startswith(".github/workflows/") for path in self.git.changed(f"{commit}^", commit)):
            raise Rejected(403, "Resource not accessible by integration")
        self.git.move(branch, commit)
        return self.get_ref({}, branch)

    def _object(self, kind, name):
        return {"sha": name, "url": f"{self.base}/git/{kind}/{name}"}
