"""Tables of the facts journal."""
