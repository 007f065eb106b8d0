"""Budgets: a ledger outside the checkpoints, and the metering of every call against it."""

from langgraph_memory.budgets.accounts import Accounts, Charge, Tab, Terms, ask_terms
from langgraph_memory.budgets.asking import ask_for_more
from langgraph_memory.budgets.costs import estimate, reported
from langgraph_memory.budgets.ledger import Ledger
from langgraph_memory.budgets.meter import Meter, already_charged, metering
from langgraph_memory.budgets.prices import Model
from langgraph_memory.budgets.side_model import SideModel
from langgraph_memory.budgets.values import Allowance, Budget, Cost, Payer, Spending, Usage
from langgraph_memory.providers import cap_output, chosen_cap

__all__ = [
    "Accounts",
    "Allowance",
    "Budget",
    "Charge",
    "Cost",
    "Ledger",
    "Meter",
    "Model",
    "Payer",
    "SideModel",
    "Spending",
    "Tab",
    "Terms",
    "Usage",
    "already_charged",
    "ask_for_more",
    "ask_terms",
    "cap_output",
    "chosen_cap",
    "estimate",
    "metering",
    "reported",
]
