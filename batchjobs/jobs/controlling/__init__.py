"""Starting, stopping and resuming a job that has been defined."""
