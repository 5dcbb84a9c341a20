"""Reading and writing data files and predictions, with their limits and the cache of checked examples."""
