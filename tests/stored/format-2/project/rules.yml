include: "*.js"
driver: api
rules: RULES.md
