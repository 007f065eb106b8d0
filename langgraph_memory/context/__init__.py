"""What an agent sees: history, notes, summaries and the prompt."""
