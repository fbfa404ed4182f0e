"""An index's items, and their exact search."""
