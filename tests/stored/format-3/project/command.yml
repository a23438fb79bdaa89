prompt: Mark each file as done.
include: "*.js"
driver: command
command: ./mark.sh {files}
reuse: true
bucket-files: 1
before: ./raise.sh
fix: ./tidy.sh {files}
verify: [grep, -q, done, src/top.js]
