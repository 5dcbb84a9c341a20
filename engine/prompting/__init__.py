"""Asking a generative model: prompts, replies and their cache, an endpoint, and a local model."""
