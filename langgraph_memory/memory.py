"""AgentMemory: opens the parts and holds them together."""
