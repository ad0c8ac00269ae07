"""Distances between strings that align their characters."""
