"""Learning with no training step: labels teach concepts, and marks correct one query."""
