"""How a worker chooses a ready task and takes it."""
