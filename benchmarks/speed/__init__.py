"""rqa against the scripts that it replaces, and against the hardware. `make bench` runs it."""
