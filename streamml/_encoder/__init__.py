"""Reading and checking rows, before anything changes."""
