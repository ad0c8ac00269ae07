"""Searches with conditions, and the joins that are made of them."""
