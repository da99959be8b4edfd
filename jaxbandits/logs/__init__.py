"""From an experiment's log to its intervals, its verdict and its next shares."""
