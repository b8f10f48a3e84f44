"""Store a run as it happens, with secrets masked, and read the runs of every format."""
