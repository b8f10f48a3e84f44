"""Each input format, read into one Suite."""
