"""The experiment console: queue, store, reports, and the two faces."""
