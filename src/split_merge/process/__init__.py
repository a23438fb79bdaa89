"""Child processes: how they run, what they see and who clears up after them.

Start reading at `child.py`, which runs every child, and then at `command.py`, which runs a task's commands.

    environment, secrets           choose a child's variables, and keep secrets out of the output
    policy, sandbox                decide whether to use the sandbox, and run a command in it
    view, toolchains, home         choose what a sandboxed command sees; `hints` explains what it was refused
    own_project                    makes Python import the edited code
    scratch, janitor               remove a run's files and processes, however the run ends
"""
