"""The `api` driver: the run's own process calls a model's provider, through pydantic-ai, and runs the tools itself.

Start at `ApiDriver.converse` in `driver.py`. Each of the next three modules is one layer below the last:

- `conversation.py` is the loop: send a request, run the tool calls, and repeat until there is an answer.
- `client.py` sends one request, retries transient errors, and records the cost.
- `connection.py` makes the HTTP client and pydantic-ai's model object.

`endpoint.py` works out the server and the key for a model, `prices.py` the cost of tokens, and `transcript.py` the size
of a conversation. Three modules deal with the quirks of open models and their servers: `completions.py` for the shape
of a response, `tool_calls.py` for malformed tool calls, and `ollama.py` for a prompt that was silently cut.
"""
