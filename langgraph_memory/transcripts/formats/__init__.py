"""A reader for each format. Each knows its format by shape, and turns it into what `messages.Reader` takes.

A reader has one or both of two functions. `recording` is given any value, and gives the conversation that it holds, or
None if it has another shape. `messages` is given one record of a conversation, and gives the messages that it stands
for, or None if it has another shape. The records of ChatGPT and Claude Code depend on their neighbours, so those two
readers take a whole list of them.
"""

from langgraph_memory.transcripts.formats import chatgpt, claude, gemini, langgraph, responses, sharegpt

RECORDINGS = (chatgpt.recording, claude.recording, langgraph.recording, gemini.recording, responses.recording)
MESSAGES = (gemini.messages, sharegpt.messages, responses.messages)
