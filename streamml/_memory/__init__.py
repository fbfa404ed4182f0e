"""The window of labelled samples, and its search."""
