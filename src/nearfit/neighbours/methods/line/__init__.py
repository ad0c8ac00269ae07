"""The method for points of one coordinate."""
