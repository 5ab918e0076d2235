"""The HTTP API: what all its routes share, and those for jobs."""
