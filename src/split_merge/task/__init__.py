"""Reading a task: its file, its agent files and its rules.

Start at `load_task` in `load.py`. On a pull request it reads every file from the base branch, through `files.py` and
`tree.py`.

- The task file: `yaml_file.py` parses it, `task_file.py` makes a `Task` of it, `lint.py` finds likely mistakes, and
  `schema.py` describes it for editors. `errors.py` says whose fault it is that a task does not load.
- Agent files: `agent.py`.
- Rules: `rule_places.py` knows where they are kept, `rule_files.py` collects them, and `rule_text.py` parses one, with
  `front_matter.py`, `headings.py` and `globs.py`. `rules.py` holds the parsed rules, and `reach.py` says which files
  each governs.
"""
