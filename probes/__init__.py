"""Capture a machine's state as plain data, and compare captures. Imports nothing of ours."""
