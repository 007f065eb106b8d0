"""Erasure and export, which work across facts, history and checkpoints."""
