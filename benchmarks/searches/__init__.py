"""The suites of neighbour search, in the form that `benchmarks.suites` describes."""
