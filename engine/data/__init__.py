"""From data files to the windows that a model sees. Nothing here imports torch."""
