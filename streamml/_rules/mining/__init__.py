"""Making constraints from labelled samples."""
