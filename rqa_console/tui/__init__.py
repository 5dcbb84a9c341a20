"""The Textual console. Its screens show what `lab` reads, and leave every change to `lab`."""
