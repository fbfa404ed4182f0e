"""The owner of a learner's components, and the work that spans them."""
