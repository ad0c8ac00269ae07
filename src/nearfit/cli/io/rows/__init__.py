"""A table's rows on their way to a command: which are data, and what is checked."""
