"""When the night's work will end. `simulation` is pure, `gathering` feeds it, and the rest only show it."""
