"""The bare repository behind the GitHub stand-in."""

import hashlib
import os
import re
import subprocess
import tempfile
import zlib
from pathlib import Path

NULL = "0" * 40
_ENVIRON = {
    "PATH": os.environ.get("PATH", os.defpath),
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_LITERAL_PATHSPECS": "1",
    **{f"GIT_{role}_NAME": "GitHub" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_EMAIL": "noreply@example.com" for role in ("AUTHOR", "COMMITTER")},
}


def hunks_in(diff):
    """The line ranges that a diff shows, by side."""
    sides = {"LEFT": [], "RIGHT": []}
    for header in re.finditer(rb"(?m)^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", diff):
        old, old_length, new, new_length = map(int, header.groups(b"1"))
        sides["LEFT"] += [(old, old + old_length - 1)] * bool(old_length)
        sides["RIGHT"] += [(new, new + new_length - 1)] * bool(new_length)
    return sides


class BareRepository:
    def __init__(self, path):
        self.path = Path(path)
        if not (self.path / "objects").is_dir():
            self.path.mkdir(parents=True, exist_ok=True)
            self.git("init", "--bare", "--template=", "--initial-branch=main")

    def raw(self, *arguments, stdin=b"", **environ):
        command = ["git", f"--git-dir={self.path}", *arguments]
        return subprocess.run(command, input=stdin, env=_ENVIRON | environ, capture_output=True, check=True).stdout

    def git(self, *arguments, **options):
        return os.fsdecode(self.raw(*arguments, **options)).strip()

    def find(self, revision):
        try:
            return self.git("rev-parse", "--verify", "--quiet", revision)
        except subprocess.CalledProcessError:
            return None

    def tip(self, branch):
        """Read from the branch's own file if it has one, since nearly every answer of the stand-in asks."""
        loose = self.path / "refs/heads" / branch
        return loose.read_text().strip() if loose.is_file() else self.find(f"refs/heads/{branch}")

    def move(self, branch, commit):
        self.git("update-ref", f"refs/heads/{branch}", commit)

    def is_ancestor(self, older, newer):
        return not self.git("rev-list", "-1", older, f"^{newer}")

    def read(self, revision, path):
        return self.raw("cat-file", "blob", f"{revision}:{path}")

    def entries(self, revision, *flags):
        """Path, mode, type and id."""
        for line in self.raw("ls-tree", "-z", *flags, revision).split(b"\0")[:-1]:
            about, path = os.fsdecode(line).split("\t", 1)
            yield path, *about.split()

    def changed(self, old, new):
        return os.fsdecode(self.raw("diff", "--name-only", "--no-renames", "-z", old, new)).split("\0")[:-1]

    def hunks(self, base, head, path):
        return hunks_in(self.raw("diff", f"{base}...{head}", "--", path))

    def write_blob(self, content):
        """Without a process, for the sake of trees with thousands."""
        stored = b"blob %d\0%b" % (len(content), content)
        name = hashlib.sha1(stored).hexdigest()
        file = self.path / "objects" / name[:2] / name[2:]
        if not file.exists():
            file.parent.mkdir(exist_ok=True)
            file.write_bytes(zlib.compress(stored))
        return name

    def write_tree(self, base, entries):
        """`entries` are path, mode and id, which is None for a removal."""
        lines = (f"{mode if name else 0} {name or NULL}\t{path}\0" for path, mode, name in entries)
        with tempfile.TemporaryDirectory() as folder:
            index = {"GIT_INDEX_FILE": f"{folder}/index"}
            if base:
                self.git("read-tree", base, **index)
            self.git("update-index", "-z", "--index-info", stdin=os.fsencode("".join(lines)), **index)
            return self.git("write-tree", **index)

    def write_commit(self, tree, parents, message):
        return self.git("commit-tree", tree, *(f"-p{parent}" for parent in parents), stdin=message.encode())

    def tree_with(self, base, files):
        """`files` gives each path its bytes, a pair of bytes and mode, or None to remove it."""
        pairs = {path: file if isinstance(file, tuple) else (file, "100644") for path, file in files.items()}
        entries = [
            (path, mode, None if data is None else self.write_blob(data)) for path, (data, mode) in pairs.items()
        ]
        return self.write_tree(base, entries)

    def commit(self, branch, files, *, parent=None, message="Work"):
        """Push as a person would, on top of `parent` or else of the branch."""
        parent = parent or self.tip(branch)
        commit = self.write_commit(self.tree_with(parent, files), [parent] if parent else [], message)
        self.move(branch, commit)
        return commit
