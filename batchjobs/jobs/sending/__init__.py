"""Sending files out, each exactly once.

A receiver may take a file away at once, so after a crash its absence proves nothing. Each step is therefore recorded
before it is taken, and where the outcome cannot be known, a person is asked.
"""
