"""Dates and durations: reading them, converting their units, and counting them in days."""
