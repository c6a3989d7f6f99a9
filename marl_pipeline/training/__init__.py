"""The one training loop, for every learner and task."""
