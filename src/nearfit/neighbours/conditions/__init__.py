"""What a caller may ask of the points that a query finds, and searching by label and by time."""
