"""One module for each queue, and the measures that they share."""
