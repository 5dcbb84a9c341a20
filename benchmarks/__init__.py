"""Measurements of speed. Each module runs with `python -m`."""
