"""The `api` driver: a model's provider is called from the run's own process, and the tools are our own code."""
