"""Each file format is reduced to a grid: numbered rows of text cells."""
