"""The player, under the names by which the demo and the benchmarks import it."""

from langgraph_memory.evaluation.player import fault_in, joined
from langgraph_memory.evaluation.player import play as replay
from langgraph_memory.evaluation.results import Call

__all__ = ["Call", "fault_in", "joined", "replay"]
