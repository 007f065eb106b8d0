"""The tools that memory offers to an agent, and the hooks around every tool call."""
