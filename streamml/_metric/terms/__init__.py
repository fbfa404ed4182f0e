"""Sparse features that have a weight, and no column."""
