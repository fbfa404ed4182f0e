"""Online ITML's regret: the sums that its steps leave, the best matrix, and the report."""
