"""Turning the nearest samples into a prediction."""
