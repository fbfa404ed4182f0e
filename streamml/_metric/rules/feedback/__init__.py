"""Learning from the pairs, triplets and pages that a user gives."""
