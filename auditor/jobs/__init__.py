"""The jobs behind the commands: each runs, records, analyses and presents."""
