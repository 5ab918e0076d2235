"""Which column is which field. A known export says so, or else a proposal is worked out and tried on the file."""
