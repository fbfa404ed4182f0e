"""Search and prediction under a learned metric. Import the classes from `streamml`."""
