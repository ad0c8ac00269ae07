"""How a change in Numba shows itself."""

CHANGED = (ImportError, AttributeError, TypeError)
"""What an interface raises once it has been moved or altered."""
