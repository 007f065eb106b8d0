"""Memory for LangGraph agents: journaled facts, compaction, and a checkpointer that grows linearly."""
