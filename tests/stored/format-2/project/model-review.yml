kind: review
include: "*.js"
rules: RULES.md
