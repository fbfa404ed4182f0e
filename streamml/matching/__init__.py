"""Deciding whether two rows match. Import the model from `streamml`."""
