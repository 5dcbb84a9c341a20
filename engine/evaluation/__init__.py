"""Turning logits into answers, and answers into scores. Nothing in this package imports torch."""
