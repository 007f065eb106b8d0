"""JournalSaver, the checkpointer."""
