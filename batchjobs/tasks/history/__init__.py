"""Deleting history, in sets and in short transactions: what may go, how runs and jobs go, and the task that does it."""
