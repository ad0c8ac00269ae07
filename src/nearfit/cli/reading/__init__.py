"""Reading tables as people save them.

`formats` opens a file, `delimited` and `layout` find the table in it, `blocks` cuts text into
cells, `cells` and `dates` turn cells into values, and `table` is what the commands use.
"""
