"""Finding the jobs that are due, and giving each its run."""
