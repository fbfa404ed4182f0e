"""Compiled loops over arrays. They know nothing of dicts or River, and they never allocate."""
