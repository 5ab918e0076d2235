"""What the ready-made kinds know about the files of other systems."""
