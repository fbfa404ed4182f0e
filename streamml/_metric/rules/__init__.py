"""How constraints are chosen, and how each one changes the metric."""
