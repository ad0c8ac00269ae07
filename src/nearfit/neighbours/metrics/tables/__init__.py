"""Metrics for tables, whose columns may differ in scale or kind, and have gaps."""
