"""Telling small talk, requests and statements apart, with no model."""

from langgraph_memory.facts.sentences.dividing import (
    LASTING,
    VITAL,
    Kind,
    Span,
    divide,
    divide_fact,
    is_small_talk,
    sentences,
)

__all__ = ["LASTING", "VITAL", "Kind", "Span", "divide", "divide_fact", "is_small_talk", "sentences"]
