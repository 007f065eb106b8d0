"""The built-in vector stores."""
