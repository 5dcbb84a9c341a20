"""Examples, their tokens and the windows that a model sees. `io` reads and writes the files."""
