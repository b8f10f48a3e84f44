"""The command machine: any sandbox of the user's, through their `create`, `exec` and `destroy` commands."""
