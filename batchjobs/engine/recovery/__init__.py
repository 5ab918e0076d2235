"""Taking tasks away from workers that have died, or that have taken too long."""
