"""Metrics for tables, whose columns may differ in weight, scale or kind, and have gaps."""
