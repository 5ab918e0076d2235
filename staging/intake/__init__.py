"""How rows get into staging tables: from files and from clients."""
