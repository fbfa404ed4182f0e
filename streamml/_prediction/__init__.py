"""Turning neighbours and distances into predictions, and watching their errors."""
