"""Turning what a user said into facts: extraction, review and resolution."""
