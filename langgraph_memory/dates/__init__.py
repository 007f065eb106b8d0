"""Reading time from words, with no model: the days that a text names, and the time that a request asks about."""

from langgraph_memory.dates.periods import Period
from langgraph_memory.dates.phrases import DatePhrase, find_dates
from langgraph_memory.dates.requests import TimeRequest, read_request

__all__ = ["DatePhrase", "Period", "TimeRequest", "find_dates", "read_request"]
