"""What the admin, the commands and programs do with staged rows. A refusal is a ValidationError."""
