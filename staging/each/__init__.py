"""Work over an existing table: `batch_each`."""
