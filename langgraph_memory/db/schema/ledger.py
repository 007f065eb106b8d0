"""Tables of budgets and spending."""
