"""Numbers and dates as people write them. The cells of files and the fields of forms are read by the same rules."""
