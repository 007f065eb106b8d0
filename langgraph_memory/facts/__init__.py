"""Long-term facts, governed by the journal."""
