"""`audit replay --on`: try a stored finding on a mended suite."""
