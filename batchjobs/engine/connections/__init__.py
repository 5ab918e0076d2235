"""The database connections of a batch server and its workers."""
