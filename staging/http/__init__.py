"""The HTTP API that terminals send rows to."""
