learner:                   # for several agents; each kind of name gets its own policy
  name: mappo
  shared_network: false
  gae_lambda: 0.9
  reward_scale: 10
  learning_rate: 0.002
  parallel_scenes: 32
  rollout_steps: 25
  epochs: 4
  minibatches: 4
  normalizer_share: 0.5

train:
  steps: 200000            # raise it if the curve still climbs
