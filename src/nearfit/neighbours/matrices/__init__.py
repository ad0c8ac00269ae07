"""Matrices of all distances, each with the very bits that a search reports."""
