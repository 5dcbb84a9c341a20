"""Making and correcting labels."""
