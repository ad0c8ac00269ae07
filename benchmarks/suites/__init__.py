"""One module a table, with its `TITLE`, its `ROWS`, and its method as the docstring."""
