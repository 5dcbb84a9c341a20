"""The one training loop, and a file for each method."""
