prompt: Mark each file as done.
include: "*.js"
model: haiku
order: imports
