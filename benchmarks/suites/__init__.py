"""One module a table: its method as the docstring, a `TITLE`, and `ROWS` to race.

A table of another kind has `COLUMNS` and `measure(pattern)` in place of `ROWS`.
"""
