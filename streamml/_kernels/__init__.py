"""Compiled code that all concepts share. Like any kernel, it never allocates."""
