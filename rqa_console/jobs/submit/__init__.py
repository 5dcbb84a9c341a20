"""Checking runs, sweeps and studies, and putting them in the queue."""
