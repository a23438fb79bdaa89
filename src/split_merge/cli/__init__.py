"""The command line. `main.py` lists the subcommands, and each has a module of its name.

A subcommand only reads its flags and prints its outcome; `run/` does the work. `options.py` has the flags that several
subcommands share, and `init_files.py` and `init_steps.py` are parts of `init`.
"""
