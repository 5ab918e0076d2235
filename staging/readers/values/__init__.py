"""The cells of a column as dates, numbers, texts and money."""
