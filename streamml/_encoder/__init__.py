"""From a raw row to a vector: kinds, columns, scales and landmarks, and the checks of input."""
