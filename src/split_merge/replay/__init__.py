"""Measuring a review: on past changes with `replay`, and on real pull requests with `stats`."""
