"""Solving a model that has a ridge, or points to pass through."""
