"""Reading the files that people bring: recorded conversations, dumps of Mem0's memories, and our own exports."""

from langgraph_memory.transcripts.conversations import Conversation
from langgraph_memory.transcripts.formats.mem0 import Memory
from langgraph_memory.transcripts.loading import Document, Loaded, load, read

__all__ = ["Conversation", "Document", "Loaded", "Memory", "load", "read"]
