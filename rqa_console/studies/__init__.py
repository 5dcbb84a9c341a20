"""Studies: runs, and the tables made from them. Planning is pure; the dispatcher does the queueing."""
