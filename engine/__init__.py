"""The engine trains and scores extractive QA models. It knows nothing of databases, queues or terminals."""
