"""The `rqa` command: its entry point, and the output that its commands share."""
