"""Who runs a lane: our own steps, the user's harness, pytest, Inspect or Harbor."""
