"""The operations that a compiled function may use.

Nothing here is run by Python. It is compiled into the user's function, like that function's own
helpers. Tests of a value's type are settled while compiling, and cost nothing.

`operations` has the list itself. Of the other modules, each uses only those after it: `entry`,
`operators`, `built_ins`, `functions`, `statistics`, `arrays`, `indexing`, `vectors`, `containers`
and `numbers`.
"""
