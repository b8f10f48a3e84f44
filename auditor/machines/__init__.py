"""Machines: one small contract, and a kind for each place where tasks can run."""

process_is_ours = False
"""Set by the `audit` command. A program that imports us is never moved to another cgroup."""
