"""Reading the files that people bring: recorded conversations, dumps of Mem0's memories, and our own exports."""

from langgraph_memory.transcripts.conversations import Conversation, load, read, read_export
from langgraph_memory.transcripts.formats.mem0 import Memory

__all__ = ["Conversation", "Memory", "load", "read", "read_export"]
