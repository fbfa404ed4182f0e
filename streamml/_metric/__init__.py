"""The distance: scales, prior and learned factor."""
