"""The built-in tasks that run a management command or a program."""
