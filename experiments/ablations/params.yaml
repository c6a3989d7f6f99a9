# The paper's method on hard, as experiments/comparison tuned it, with one thing changed at a time.
experiment: ablations

task:
  supervisor: priority
  supervisor_horizon: 8
  reward: {kind: regional}

learner: {name: maa2c, preset: fast, encoder: state_split, width: 64, discount: 0.9641, learning_rate: 0.00488, entropy_weight: 0.0875}

train:
  seeds: [0, 1, 2, 3, 4, 5]
  steps: 1000000
  checkpoint_every_steps: 125000
  monitor_episodes: 0

interval_eval:
  episodes: 128

select:
  rule: return  # the paper's measure
  candidates: 1
  episodes: 1000

test:
  seeds: 10000-12999  # scenes that had no part in choosing the contrasts
  baselines: false
  conditions:
    supervisor_switched: {episodes: 500}

compare:
  baseline: method
  metrics: [return, crashed]
  margins: {return: 2, crashed: 0.005}
  min_seeds: 6
  max_seeds: 12

plot:
  checkpoints: [selected]

variants:
  method:
    train.seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11]
  no-supervisor: {task.supervisor_horizon: 0, train.seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11]}
  local-reward: {task.reward.kind: local, train.seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11]}
  global-reward: {task.reward.kind: global, train.seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11]}
  curriculum: {train.curriculum: [{steps: 250000, task: {density: easy}}], train.seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11]}
