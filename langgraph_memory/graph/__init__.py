"""Memory as LangGraph nodes, middleware, tools and a retriever."""
