"""Threads for calls that block, background jobs, async twins of methods, and what a fork does to them all."""
