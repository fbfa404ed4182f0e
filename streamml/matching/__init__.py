"""Pairs and triplets as River samples. Import the models from `streamml`."""
