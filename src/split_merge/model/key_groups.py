"""The task's keys by topic, in the order in which `--help` and the reference show them.

The model itself cannot be put in this order, since a default may depend on the keys above it.
"""

KEY_GROUPS = {
    "Start here": ("prompt", "include", "check", "kind", "rules", "deliver", "fail-on", "budget"),
    "Files": ("exclude", "contains", "find", "require", "scope", "companions", "atomic", "allow-damage"),
    "Checks": ("before", "setup", "fix", "no-new-errors", "verify", "sandbox", "env"),
    "Subagents": ("driver", "model", "context", "command", "reuse", "agents"),
    "Reviews": ("min-severity", "waivers", "concerns", "branches", "judge"),
    "Migrations": ("sample", "limit", "rename", "order", "packages", "split-by"),
    "GitHub": ("name", "override-label", "forks"),
    "Tuning": ("workers", "retries", "timeout", "max-turns", "bucket-files", "bucket-bytes", "workspace"),
}
