"""Submitting a run to Slurm, what its job does there, and learning the job's fate."""
