"""The ready-made kinds. They use only what a project's own kinds can."""
