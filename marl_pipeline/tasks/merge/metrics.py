"""The merge task's metrics. `outcomes.py` gives their columns."""

from marl_pipeline.core.metrics import CRASHED, Metric

METRICS = (
    CRASHED,
    Metric("mean_speed", "Speed", "m/s", "highest", over_steps="mean", summarised_as="mean_speed", decimals=1, least=0),
    Metric("merged_cavs", "Merged", better="highest", is_rate=True, per=("ramp_cavs",), summarised_as="merged_share"),
    Metric(
        "overrides",
        "Overridden",
        better="lowest",
        is_rate=True,
        over_steps="sum",
        per=("cavs", "length"),
        summarised_as="override_rate",
        decimals=2,
    ),
    Metric("crash", "Crash", over_episodes="none"),
    Metric("crash_lane", "Lane", over_episodes="none"),
)
