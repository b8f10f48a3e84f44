"""Spread lanes over threads or a Ray cluster, within the budget."""
