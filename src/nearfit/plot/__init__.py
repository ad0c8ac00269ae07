"""Pictures of fits, smooths and searches, as Matplotlib figures."""
