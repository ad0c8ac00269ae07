"""Finding identical points and queries."""
