- id: split-merge
  name: split-merge
  description: Run the repository's split-merge task on what is staged.
  entry: split-merge run --hook
  language: python
  additional_dependencies: [".[claude,api]"]
  # The task selects its own files, and a commit that only deletes some is a change too.
  pass_filenames: false
  always_run: true
  # pre-commit hides what a passing hook prints, such as that there is no key and nothing was checked.
  verbose: true
  stages: [pre-commit]
  minimum_pre_commit_version: "3.2.0"
