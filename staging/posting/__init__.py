"""Posting staged rows: a backlog by a coordinator and its workers, and lanes as their rows arrive."""
