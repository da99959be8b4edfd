"""One run: the loop over its rounds, its steppers and its observers."""
