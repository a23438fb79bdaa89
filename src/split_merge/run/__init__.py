"""One run, from its options to its result folder. Every entry point calls these."""
