"""What acts: a network over normalised observations, and its saved form."""
