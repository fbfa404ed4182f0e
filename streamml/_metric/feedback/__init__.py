"""The pairs, triplets and pages that a user gives: how they are measured, and what they leave."""
