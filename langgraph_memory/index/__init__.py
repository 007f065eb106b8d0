"""The vector index and Mem0's extraction: the only code that imports Mem0 or Qdrant."""
