learner:                   # for one agent with discrete actions
  name: mappo
  critic: local
  shared_network: false
  discount: 0.99
  gae_lambda: 0.95
  reward_scale: 10
  learning_rate: 0.001
  parallel_scenes: 16
  rollout_steps: 64
  epochs: 8
  minibatches: 4
  normalizer_share: 0.5

train:
  steps: 100000            # raise it if the curve still climbs; LunarLander needs a million
