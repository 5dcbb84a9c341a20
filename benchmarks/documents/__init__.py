"""Retrieval and documents: `python -m benchmarks.documents --help`."""
