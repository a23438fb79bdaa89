#!/bin/sh
# One answer that serves for every role.
echo '{"branches": [{"concern": "injection", "paths": ["src/top.js"]}],
 "findings": [
  {"path": "src/top.js", "line": 2, "quote": "const three = eval(", "severity": "high", "message": "Runs text."},
  {"path": "src/top.js", "line": 4, "quote": "const four = eval(", "severity": "high", "message": "Runs more text."}],
 "rulings": [{"id": "c1", "keep": true, "reason": "It does."}, {"id": "c2", "keep": true, "reason": "It does."}],
 "cost_usd": 0.01}'
