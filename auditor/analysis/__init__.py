"""Read a history: what each attempt met, what is proved, and how finely the rest was tried. Runs nothing."""
