"""Importing this registers the merge task with Gymnasium: `gymnasium.make("marl_pipeline.envs:OnRampMerge-v0")`."""

import gymnasium

gymnasium.register(
    "OnRampMerge-v0",
    entry_point="marl_pipeline.tasks.merge.adapters.gymnasium_env:MergeEnv",
    vector_entry_point="marl_pipeline.tasks.merge.adapters.gymnasium_env:MergeVectorEnv",
)
