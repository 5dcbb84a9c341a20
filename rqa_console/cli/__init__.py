"""The `rqa` command line. `main.py` lists the commands, `commands/` defines them, and the rest is what they share."""
