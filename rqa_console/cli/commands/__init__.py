"""The commands, in a file for each group. A command reads its arguments, calls `Lab` and prints the result.

A command's docstring is its help. Modules that load pydantic, numpy or torch are imported inside the functions that
need them, so that the other commands start quickly.
"""
