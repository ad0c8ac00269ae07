"""The slower ways to a fit, for when the fast path leaves a digit in doubt."""
