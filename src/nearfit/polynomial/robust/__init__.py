"""Fits that shed outliers."""
