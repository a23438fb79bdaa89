kind: review
include: "*.js"
driver: api
model: anthropic:claude-haiku-5-5
rules: RULES.md
