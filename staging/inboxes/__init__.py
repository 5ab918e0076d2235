"""Folders whose files are imported, posted and filed away."""
