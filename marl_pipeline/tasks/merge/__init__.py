"""Highway on-ramp merging in mixed traffic (Chen et al. 2023)."""
