"""Finding and ranking facts for a query."""
