name: review
kind: review
prompt: Find injections.
include: "*.js"
driver: api
deliver: suggest
rules: [RULES.md]
