"""Deciding what runs: units, buckets and their order."""
