"""Metrics: what each declares to a search, its formula, and the checks of its points."""
