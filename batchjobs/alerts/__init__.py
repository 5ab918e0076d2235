"""Raising alerts, and taking them to people and programs."""
