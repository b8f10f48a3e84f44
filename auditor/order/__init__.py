"""The order audit: does a task's result depend on what ran before it, or beside it?

`table` derives the open questions from the history, `scheduler` runs lanes until none is left, and `verdict`
reads the table and the proofs. All but the scheduler are pure functions of the history.
"""
