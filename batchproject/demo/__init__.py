"""Sample data for the `demo` command."""
