"""From the experiments' results to docs/results.md, by way of summaries that are small enough for git."""
