"""The screens of the Tools tab: commands that run from a form, and their output."""
