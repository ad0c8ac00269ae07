"""Metrics that count differences. Zeros and ones are packed into words."""
