"""The search behind `tune`. It is a loop that asks for jobs, so a repeat finds them stored and takes the same path."""
