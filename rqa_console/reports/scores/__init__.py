"""Analysing runs' scores: intervals, comparisons, breakdowns, and differences by question."""
