"""Leaving out the parts of a tool's output that say nothing of the failure."""

import re

# npm follows some errors with a line on what the command does, and then with a hundred lines of options.
_NPM_HELP = re.compile(
    r'(?m)^(npm (?:error|ERR!)) [^\n]*\n\1 ?\n\1 Usage:\n(?:\1[^\n]*\n){1,1000}?\1 Run "npm help [^\n]*\n?'
)


def without_help(output: str) -> str:
    """Drop a tool's help text, which would push the error out of an excerpt."""
    return _NPM_HELP.sub("", output)
