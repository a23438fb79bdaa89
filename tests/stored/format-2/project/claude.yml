prompt: Mark each file as done.
include: "*.js"
