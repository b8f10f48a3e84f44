"""Read Harbor (Terminal-Bench) task folders as they are."""
