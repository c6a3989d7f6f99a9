# The paper's method on hard, with one thing changed at a time.
experiment: ablations

task:
  density: hard
  supervisor: priority
  supervisor_horizon: 8
  reward: {kind: regional}

learner:
  name: maa2c

train:
  seeds: [0, 2000, 2021]
  checkpoint_every: 1000

select:
  rule: return
  candidates: 3

test:
  conditions: [supervisor_switched]

compare:
  baseline: method
  metrics: [return]

variants:
  method: {}
  horizon-0: {task.supervisor_horizon: 0}
  reward-local: {task.reward.kind: local}
  reward-global: {task.reward.kind: global}
  no-masking: {learner.masking: false}
  curriculum:
    train.curriculum: [{episodes: 5000, task: {density: easy}}]
  # Not part of the study. Each one that you add trains only its own seeds.
  # horizon-3: {task.supervisor_horizon: 3}
  # horizon-5: {task.supervisor_horizon: 5}
  # reward-mixed: {task.reward.kind: mixed}
