"""Trains and scores extractive QA models. Knows nothing of databases, queues or terminals."""
