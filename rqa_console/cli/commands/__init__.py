"""A file for each group of commands. Each reads its arguments, calls `lab` and prints the result."""
