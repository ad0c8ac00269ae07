"""Derivatives, integrals and roots of a polynomial."""
