"""The online learners. Import them from `streamml`."""
