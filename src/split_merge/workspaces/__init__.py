"""The private trees in which subagents and commands work. Start at `Workspaces.lend` in `lending.py`.

    lending      hands out workspaces, reuses them, and runs `setup`
    workspace    one tree: resets it, writes edits into it, and finds what changed
    blueprint    the commit and the git settings that every workspace is made from
    sparse       chooses the further files that commands need under `workspace: sparse`
    dot_git      makes the `.git` that tools see in a workspace
    files        reads and writes files without following symbolic links
    installed    copies what `setup` installed, for editors to read

A file has two forms. Its *stored form* is the blob in git. The *checkout's form* is what the user has on disk, after
git has converted line endings and encodings. Prompts, hashes and patches use the first, and commands see the second.
"""
