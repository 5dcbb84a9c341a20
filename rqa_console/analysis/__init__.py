"""Numbers about runs: aligned scores, intervals and verdicts. `reports` presents them."""
