"""Steps from each released format to the next."""
