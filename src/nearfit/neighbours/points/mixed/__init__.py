"""Points whose columns are of any kind, and may have gaps."""
