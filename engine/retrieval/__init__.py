"""Ranking windows with BM25, so that a model reads only those that matter."""
