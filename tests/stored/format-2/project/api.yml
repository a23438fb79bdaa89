prompt: Mark each file as done.
include: "*.js"
driver: api
model: anthropic:claude-haiku-5-5
