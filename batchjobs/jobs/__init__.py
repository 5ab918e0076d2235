"""Jobs as people and programs see them: their definitions, the one way to write them, and their controls."""
