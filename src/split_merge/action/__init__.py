"""The entry point of `action.yml`."""
