# yaml-language-server: $schema=https://raw.githubusercontent.com/org/split-merge-action/v1/split-merge.schema.json
# Moves the whole repository off an old API, and opens a pull request. `prompt`, `contains` and `check` name the API.
prompt: |
  Replace `datetime.utcnow` and `datetime.utcfromtimestamp`, which Python 3.12 deprecates.

    datetime.utcnow()               becomes  datetime.now(timezone.utc)
    datetime.utcfromtimestamp(ts)   becomes  datetime.fromtimestamp(ts, timezone.utc)
    default=datetime.utcnow         becomes  default=lambda: datetime.now(timezone.utc)

  The old calls give naive values and the new ones aware values. Comparing or subtracting one of each raises TypeError,
  and `isoformat()` gains "+00:00". So follow each value to where it is used. If it is returned, stored, serialised or
  meets another datetime that may be naive, keep it naive by appending `.replace(tzinfo=None)`.

  Follow the file's way of importing datetime, and add the import that you need. Leave other uses of datetime, and
  functions of the same name from other libraries, as they are. Where a test patches the old name, the test and the code
  must change together: report the file as unfinished and name the other one.
include: ["*.py"]
contains: '\butc(now|fromtimestamp)\b'
# Fails while an old call is left, or an import is missing.
check: ruff check --isolated --no-cache --select DTZ003,DTZ004,F821 {files}
# If every file needs one new helper, have a subagent write it first. The others are then shown its diff:
# lead: Add naive_utc_now() to app/clock.py.
# Have the tests pass on the merged tree too:
# setup: uv sync
# verify: pytest -q
deliver: commit
budget: 10
