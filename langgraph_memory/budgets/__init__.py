"""Budgets: the ledger, and metering of every physical call."""
