"""Measurements that are too slow or too noisy for CI. Run each as `python -m benchmarks.NAME`."""
