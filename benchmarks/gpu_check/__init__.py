"""Whether rqa works on this machine's GPU, and how fast. `make gpu-check` runs it."""
