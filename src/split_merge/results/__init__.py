"""Result folders: writing and reading them, joining those of shards, and cutting one into parts."""
