"""Shrinking a prompt that has grown past its trigger."""
