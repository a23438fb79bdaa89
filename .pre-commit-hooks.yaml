- id: split-merge
  name: split-merge
  description: Run the repository's split-merge task on what is staged.
  entry: split-merge run --staged
  language: python
  additional_dependencies: [".[claude,api]"]
  # The task selects its own files, and a commit that only deletes some is a change too.
  pass_filenames: false
  always_run: true
  stages: [pre-commit]
  minimum_pre_commit_version: "3.2.0"
