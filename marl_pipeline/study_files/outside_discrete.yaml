# yaml-language-server: $schema=params.schema.json
# A starting point for an outside environment with discrete actions. Keys that are left out take their defaults.
experiment: $experiment

task:
  name: $name
  options: {}              # keyword arguments of the environment

learner:
  name: madqn              # its random actions keep exploring where rewards are sparse
  discount: 0.98
  reward_scale: 10
  learning_rate: 0.002
  parallel_scenes: 8
  rollout_steps: 2
  batch_size: 128
  gradient_steps: 4
  replay_capacity: 50000
  epsilon_decay_share: 0.2
  epsilon_end: 0.05

train:
  seeds: [0, 1, 2]
  episodes: 600
  checkpoint_every: 50
  monitor_episodes: 0

interval_eval: {episodes: 8}
select: {episodes: 32, candidates: 3}
test: {episodes: 100, conditions: []}
