prompt: Mark each file as done.
include: "*.js"
driver: api
model: [anthropic:claude-haiku-5-5, anthropic:claude-sonnet-5-5]
before: ./raise.sh
rename: "{dir}/{stem}.ts"
fix: ./tidy.sh {files}
verify: grep -q done src/top.ts
