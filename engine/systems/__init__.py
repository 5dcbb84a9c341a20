"""Systems: whatever turns examples into predictions."""
