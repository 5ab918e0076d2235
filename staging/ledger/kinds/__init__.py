"""The ready-made kinds. They use the public API, and the kit only for its SQL and text helpers."""
