"""Tasks, seeds, progress, errors and output folders."""
