prompt: Shout.
include: "*.txt"
driver: command
command: ./shout.sh {files}
reuse: true
agents: {editor: agent.md}
