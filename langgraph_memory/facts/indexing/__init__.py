"""Keeping the vector index in step with the journal."""
