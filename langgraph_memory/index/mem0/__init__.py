"""All code that touches Mem0: fact extraction, and a user's own client."""
