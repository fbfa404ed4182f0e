"""Saved state: the file, its encoding, and upgrades from older formats."""
