"""Read what a real agent did, and write a script that does it again."""
