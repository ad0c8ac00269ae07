"""Metrics of sparse rows, and of text that is made into them."""
