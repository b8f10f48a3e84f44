"""Read what a real agent did, write a script that does it again, and compare what each saw."""
