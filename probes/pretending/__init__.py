"""Show a traced command another day or another number of CPUs, with nothing of ours in its image."""
