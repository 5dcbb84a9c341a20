"""Finding and loading QA models, and running them quickly on a CPU or a GPU."""
