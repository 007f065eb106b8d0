"""A user's memory as a Model Context Protocol server."""

from langgraph_memory.errors import requiring_extra

with requiring_extra("mcp", '"mcp>=2.4"'):
    from langgraph_memory.mcp.server import create_server

__all__ = ["create_server"]
