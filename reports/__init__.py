"""The report document and its renderers. Imports nothing of ours."""
