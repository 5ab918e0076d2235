"""The error log: putting rows in Error, and grouping them by cause."""
