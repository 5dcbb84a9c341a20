"""This machine: its GPUs, its load, whether torch works on it, and the environment of a new process."""
