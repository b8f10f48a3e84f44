"""Who attempts the tasks: the reference, nobody, a command or a recording."""
