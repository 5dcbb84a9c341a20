"""The console's screens, and the dialogs that they share."""
