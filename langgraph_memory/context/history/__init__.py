"""A thread's stored messages and summaries, and the checks on whether they may still be shown."""
