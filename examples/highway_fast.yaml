# A short run: this environment takes about 15 steps a second.
experiment: highway-fast
task: {name: highway-fast-v0, max_steps: 30, processes: 2}
learner: {discount: 0.8, reward_scale: 1, parallel_scenes: 4, rollout_steps: 16, epochs: 4, minibatches: 2}
train: {seeds: [0], episodes: 60, checkpoint_every: 30, monitor_episodes: 0}
interval_eval: {episodes: 4}
select: {episodes: 4, candidates: 1}
test: {episodes: 10}
