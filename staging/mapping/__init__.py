"""Deciding which column is which field, from a known export or else by a proposal that is tried on the file."""
