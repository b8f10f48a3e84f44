"""A machine that is driven and probed through `sh` and /proc alone. Nothing is installed in it."""
