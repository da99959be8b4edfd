"""One summary of results, whether they come from `simulate`, a sweep or `compare`."""
