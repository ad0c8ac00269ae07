"""The filter for strings: a vector scan, and an index for small numbers of edits."""
