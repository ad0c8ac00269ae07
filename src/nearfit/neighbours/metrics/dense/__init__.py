"""Metrics of rows of numbers that have no gaps."""
