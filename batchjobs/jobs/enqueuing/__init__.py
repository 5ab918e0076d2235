"""Jobs of one task, which `task.enqueue` makes."""
