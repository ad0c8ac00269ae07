"""Smooths of many groups, or of many series on one x."""
