# yaml-language-server: $schema=https://raw.githubusercontent.com/org/split-merge-action/v1/split-merge.schema.json
# Reviews each change against the rules that the repository already has, such as AGENTS.md or .cursor/rules.
kind: review
# `split-merge plan` shows which rule governs which files. To choose the rules, list files or directories instead.
rules: auto
budget: 2
