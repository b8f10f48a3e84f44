"""Observe, hunt, reduce, confirm. Sees no machine: it asks for lanes and reads their results."""
