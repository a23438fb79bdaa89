"""Our own Read, Glob, Grep, Edit and Write. They serve the `api` driver, and repeat any model's look-ups."""
