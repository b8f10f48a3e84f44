"""Audit a run that is not ours: record its containers, match them to trials, and see what those shared."""
