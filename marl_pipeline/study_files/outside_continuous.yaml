# yaml-language-server: $schema=params.schema.json
# A starting point for an outside environment with continuous actions. Keys that are left out take their defaults.
experiment: $experiment

task:
  name: $name
  options: {}              # keyword arguments of the environment

learner:
  name: mappo
  discount: 0.99
  gae_lambda: 0.95
  reward_scale: 10
  learning_rate: 0.001
  entropy_weight: 0
  critic: local
  shared_network: false
  parallel_scenes: 16
  rollout_steps: 32
  epochs: 4
  minibatches: 2
  normalizer_share: 0.5

train:
  seeds: [0, 1, 2]
  episodes: 1200
  checkpoint_every: 100
  monitor_episodes: 0

interval_eval: {episodes: 8}
select: {episodes: 32, candidates: 3}
test: {episodes: 100, conditions: []}
