"""A job is a pure function with a key. The store keeps what it gave, and an executor runs those that it lacks."""
