learner:                   # for one agent that sees images
  name: mappo
  critic: local
  discount: 0.99
  gae_lambda: 0.95
  reward_scale: 1          # about the size of a large reward
  learning_rate: 0.001
  parallel_scenes: 16
  rollout_steps: 64
  epochs: 4
  minibatches: 4
  normalizer_share: 0.5

train:
  steps: 100000            # raise it if the curve still climbs
