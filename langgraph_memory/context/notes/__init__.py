"""The rules for an agent's notes, and where a nested agent keeps them."""
