# The task of every repository. It is named after this file, and action.yml gives it its rules.
kind: review
# Otherwise an author could get past a shared rule with a `split-merge: ignore` in the code.
waivers: reviewers
override-label: urgent
budget: 2
