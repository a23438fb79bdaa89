"""Keeping paid work between runs."""
