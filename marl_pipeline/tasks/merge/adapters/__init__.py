"""The merge task as Gymnasium and PettingZoo environments."""
