"""Run lanes through real Harbor."""
