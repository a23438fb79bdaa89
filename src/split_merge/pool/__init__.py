"""Runs subagents at once, within the budget and the rate limit, retries those that fail, and logs every attempt.

The pool only schedules. What an attempt produces is kept by its `Stage`.
"""
