# The paper's method on hard, with one thing changed at a time.
experiment: ablations

task:
  density: hard
  supervisor: priority
  supervisor_horizon: 8
  reward: {kind: regional}

# Half the width and twice the batch of the defaults, which halves the cost of a seed.
learner:
  preset: standard
  name: maa2c
  fused: true
  width: 64
  parallel_scenes: 128
  rollout_steps: 4
  learning_rate: 0.002
  final_rate_share: 0.2

train:
  seeds: [0, 1, 2, 3]
  checkpoint_every: 2500
  monitor_episodes: 0

interval_eval:
  episodes: 128

select:
  rule: return
  candidates: 2
  episodes: 500

test:
  episodes: 2000
  conditions: [supervisor_switched]
  baselines: false

compare:
  baseline: method
  metrics: [return]
  margins: {return: 5}
  min_seeds: 4
  max_seeds: 8

variants:
  method:
    train.seeds: [0, 1, 2, 3, 4, 5, 6, 7]
  horizon-0: {task.supervisor_horizon: 0, train.seeds: [0, 1, 2, 3, 4, 5, 6, 7]}
  horizon-3: {task.supervisor_horizon: 3}
  horizon-5: {task.supervisor_horizon: 5, train.seeds: [0, 1, 2, 3, 4, 5, 6, 7]}
  reward-local: {task.reward.kind: local, train.seeds: [0, 1, 2, 3, 4, 5, 6, 7]}
  reward-global: {task.reward.kind: global, train.seeds: [0, 1, 2, 3, 4, 5, 6, 7]}
  reward-mixed: {task.reward.kind: mixed}
  no-masking: {learner.masking: false, train.seeds: [0, 1, 2, 3, 4, 5, 6, 7]}
  curriculum:
    train.curriculum: [{episodes: 5000, task: {density: easy}}]
    train.seeds: [0, 1, 2, 3, 4, 5, 6, 7]
