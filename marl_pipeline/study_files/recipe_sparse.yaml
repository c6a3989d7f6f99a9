learner:                   # for sparse rewards, since random episodes all had the same return
  name: vdn                # with one agent, this is DQN with multi-step targets
  td_lambda: 0.8
  discount: 0.99
  reward_scale: 10
  learning_rate: 0.002
  parallel_scenes: 8
  rollout_steps: 2
  batch_size: 256
  gradient_steps: 1
  replay_capacity: 50000
  target_rate: 0.05
  epsilon_decay_share: 0.1
  epsilon_end: 0.02
  normalizer_share: 0.3

train:
  steps: 100000            # raise it if the curve still climbs
