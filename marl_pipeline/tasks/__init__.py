"""The problems that agents learn."""
