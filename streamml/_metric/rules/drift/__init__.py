"""DRIFT's update rule and its Gaussians."""
