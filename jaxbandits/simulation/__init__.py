"""`simulate`, `calibrate` and `record_indices`, which check a request and play it."""
