"""A review: who searches what, which findings are real, which are kept, and what the next push remembers."""
