"""Studies: sets of runs that a TOML file describes, and the reports made from them.

A study file is parsed (`parsing`), expanded into the runs that it asks for (`expansion`), and matched with the runs
that exist (`planning`). None of this changes the workspace: the dispatcher queues the runs that a plan calls ready.
"""
