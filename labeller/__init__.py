"""Fitting and measuring the weights of `langgraph_memory.labelling`. See README.md."""
