"""Files: from an upload or a command, through reading and checking, to staged rows."""
