# Needs `pip install mpe2`.
experiment: simple-spread
task:
  name: mpe2.simple_spread_v4
  max_steps: 25
learner: {discount: 0.9, parallel_scenes: 32, rollout_steps: 25, epochs: 4, minibatches: 4}
train: {episodes: 4000, checkpoint_every: 500, monitor_episodes: 8}
interval_eval: {episodes: 32}
select: {episodes: 100, candidates: 2}
test: {episodes: 300}
