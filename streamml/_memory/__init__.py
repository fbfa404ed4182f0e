"""Stored rows and their embeddings."""
