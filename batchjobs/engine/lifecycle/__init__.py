"""The life of a run: opening it, advancing it as its tasks finish, and closing, canceling or resuming it."""
