"""A file for each screen, and the dialogs that they share."""
