"""Propose the lanes of an order audit. A fault here can cost executions, but the verdict is not made here."""
