"""Machines: one small contract, and a kind for each place where tasks can run."""
