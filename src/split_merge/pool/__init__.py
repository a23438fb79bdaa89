"""Running subagents at once: scheduling, retries, the budget and the rate limit. Each stage keeps its own work."""
