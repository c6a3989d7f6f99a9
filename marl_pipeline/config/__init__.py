"""From params.yaml to checked plans. Nothing here imports torch or Numba."""
