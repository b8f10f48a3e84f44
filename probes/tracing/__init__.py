"""The probe that sees what a task looks at, and which leftovers could change what it saw."""
