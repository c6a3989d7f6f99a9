learner:                   # for a simulator that steps many scenes at once
  name: mappo
  shared_network: false
  discount: 0.97
  gae_lambda: 0.9
  learning_rate: 0.002
  entropy_weight: 0
  parallel_scenes: 256
  rollout_steps: 16
  epochs: 4
  normalizer_share: 0.2

train:
  steps: 500000            # raise it if the curve still climbs
