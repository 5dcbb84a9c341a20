"""The Slurm back end: submitting a run, what its job does on the node, and learning how the job ended."""
