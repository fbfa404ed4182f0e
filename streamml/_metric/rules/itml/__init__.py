"""Online ITML's update rule and its regret."""
