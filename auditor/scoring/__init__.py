"""Honest figures from trials: ours, or those of another harness."""
