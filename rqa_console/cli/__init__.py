"""The `rqa` command: a file for each group of commands, all thin faces over `lab`."""
