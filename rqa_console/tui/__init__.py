"""The Textual console: a file for each screen and widget, all thin faces over `lab`."""
