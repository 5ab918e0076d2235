"""Counts and totals of staged rows: for people, for /metrics and for batch_verify."""
