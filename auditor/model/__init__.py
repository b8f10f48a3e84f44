"""Plain data that every other package shares: the suite, lanes, attempts, the history and the options."""
