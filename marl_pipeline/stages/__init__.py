"""The stages, in the order in which they run. Each reads its own file from `resolve`, and earlier stages' output.

One that has jobs runs those in `compute`, and then assembles its files in `run`.
"""

STAGES = ("resolve", "train", "interval-eval", "select", "test", "plot", "track")
