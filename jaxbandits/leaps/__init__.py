"""`method="leap"`: steppers that draw many rounds at once, and their rules for each policy."""
