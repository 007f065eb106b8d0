"""Looking into a memory from outside a run: why the agent said something, and who and what it holds."""
