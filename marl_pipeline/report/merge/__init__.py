"""What the report shows of the merge task alone: paths, videos, and the published figures and arrays."""
