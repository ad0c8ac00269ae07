"""Reading tables as people save them.

`formats` opens a file, `layout` finds the table in it, `delimited` cuts text into cells, `cells`
and `dates` turn cells into values, and `table` is what the commands use.
"""
