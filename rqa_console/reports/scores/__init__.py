"""Presenting runs' scores: comparisons and their conclusions, breakdowns, calibration, and differences by question."""
