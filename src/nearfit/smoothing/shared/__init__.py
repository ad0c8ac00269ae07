"""Fits that share their coefficients: of series on one x, and of windows on even x."""
