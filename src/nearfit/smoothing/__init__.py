"""LOESS: polynomials fitted to nearest neighbours."""
