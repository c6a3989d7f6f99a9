"""Intervals, comparisons and convergence. They know arrays, not files."""
