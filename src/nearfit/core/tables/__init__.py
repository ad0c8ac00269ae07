"""Results as tables: as text, and as data frames."""
