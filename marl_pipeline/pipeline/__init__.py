"""What the stages hand to each other, and how their progress is shown."""
