"""Reading recorded conversations (OpenAI, Anthropic and LangChain formats) and our own exports."""

from langgraph_memory.cli.transcripts.conversations import Conversation, read, read_export

__all__ = ["Conversation", "read", "read_export"]
