"""Erasure and export: the jobs that cross facts, context and checkpoints."""
