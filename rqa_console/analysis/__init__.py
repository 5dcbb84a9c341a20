"""Statistics about runs: aligned scores, confidence intervals and verdicts. `reports` presents them."""
