learner:                   # for a game of turns, by self-play
  name: madqn
  width: 128
  discount: 0.99
  reward_scale: 1
  learning_rate: 0.002
  parallel_scenes: 32
  rollout_steps: 2
  batch_size: 256
  target_rate: 0.05
  epsilon_end: 0.3         # so that it keeps meeting moves that it would not make itself

train:
  steps: 200000            # raise it if the curve still climbs
