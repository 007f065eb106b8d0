"""Tables of checkpoints and pending writes."""
