# A short run of highway-env's two-agent intersection, whose spaces are Tuples.
experiment: intersection
task: {name: intersection-multi-agent-v1, max_steps: 13, processes: 2}
learner: {reward_scale: 1, parallel_scenes: 4, rollout_steps: 16, epochs: 4, minibatches: 2}
train: {seeds: [0], episodes: 40, checkpoint_every: 20, monitor_episodes: 0}
interval_eval: {episodes: 4}
select: {episodes: 4, candidates: 1}
test: {episodes: 10}
