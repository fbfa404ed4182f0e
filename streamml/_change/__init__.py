"""Noticing a change of concept, and keeping earlier concepts."""
