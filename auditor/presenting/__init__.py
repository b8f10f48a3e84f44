"""From a record to a report."""
