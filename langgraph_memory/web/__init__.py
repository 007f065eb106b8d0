"""Pages for looking at and correcting what is remembered: the operator's inspector, and an end user's own page."""

from langgraph_memory.errors import requiring_extra

with requiring_extra("web", "starlette jinja2 uvicorn"):
    from langgraph_memory.web.app import create_app

__all__ = ["create_app"]
