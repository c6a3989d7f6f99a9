"""Other people's Gymnasium and PettingZoo environments, as tasks."""
