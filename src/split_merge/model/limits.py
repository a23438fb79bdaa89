"""The most that split-merge takes of each kind of input. docs/security.md points users here."""

FILE_BYTES = 10_000_000
SELECTED_FILES = 100_000
SELECTED_BYTES = 1_000_000_000
REPORT_BYTES = 4_000_000
RESPONSE_BYTES = 16_000_000
OUTPUT_BYTES = 100_000_000
LOG_BYTES = 1_000_000
RESULT_BYTES = 100_000_000
TASK_FILE_BYTES = 256_000
YAML_DEPTH = 20
YAML_VALUES = 20_000
# A search for the edits that a command accepts ends after this many failures in a row.
FAILED_TRIALS = 20
SHARDS = 256
# How many runs may be nested, the outermost included. Each has a budget of its own, so nesting would multiply the bill.
DEPTH = 1
