name: review
kind: review
prompt: Find injections.
include: src/top.js
driver: envelope
command: ./reviewer.sh
deliver: suggest
