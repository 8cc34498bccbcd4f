"""One module per command: read, plan tasks, run, write."""
