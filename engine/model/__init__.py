"""The reader: finding it, loading it, and running it without padding."""
