# A task of your own, selected by one of its own metrics.
experiment: stop-at-the-line
task:
  name: task.py:StopAtTheLine
  options: {furthest: 80}
  max_steps: 60
  metrics: {miss: last, is_success: last}
learner: {parallel_scenes: 32, rollout_steps: 16}
train: {seeds: [0], episodes: 8000, checkpoint_every: 1000}
select: {metric: miss, goal: lowest, episodes: 500}
test: {episodes: 1000}
