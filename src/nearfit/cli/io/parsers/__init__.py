"""Turning cells into values.

A parser is called on one batch after another, and remembers what the earlier ones settled.
"""
