prompt: Mark each file as done.
include: "*.js"
driver: command
command: ./mark.sh {files}
reuse: true
bucket-files: 1
verify: grep -q done src/top.js
