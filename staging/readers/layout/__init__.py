"""Where the table stands in a grid, and which of its lines are data."""
