# The comparison of Chen et al. (2023): their method and its three rivals, on three densities.
experiment: paper

task:
  supervisor: priority
  supervisor_horizon: 0

learner:
  preset: standard

train:
  seeds: [0, 2000, 2021]
  episodes: 20000
  checkpoint_every: 1000

select:
  rule: return  # the paper's measure; most of these runs never come within safety_first's limit
  candidates: 3

test:
  conditions: [supervisor_switched, published_curve]

compare:
  metrics: [return]
  contrasts:
    - [mappo-easy, method-easy]
    - [maa2c-easy, method-easy]
    - [maacktr-easy, method-easy]
    - [mappo-medium, method-medium]
    - [maa2c-medium, method-medium]
    - [maacktr-medium, method-medium]
    - [mappo-hard, method-hard]
    - [maa2c-hard, method-hard]
    - [maacktr-hard, method-hard]

variants:
  # MAA2C with the paper's additions: state split, masking, the regional reward and the supervisor.
  method-easy: &method
    task.density: easy
    task.supervisor_horizon: 8
    task.reward.kind: regional
    learner: {name: maa2c, encoder: state_split, masking: true, fused: true}
  mappo-easy: &mappo
    task.density: easy
    learner: {name: mappo, fused: true}
  # MAA2C without those additions. At the method's learning rate it learns little on hard, so it has its own.
  maa2c-easy: &maa2c
    task.density: easy
    task.reward.kind: global
    learner: {name: maa2c, encoder: flat, masking: false, learning_rate: 0.002, parallel_scenes: 128, rollout_steps: 4, fused: true}
  maacktr-easy: &maacktr
    task.density: easy
    learner: {name: maacktr}

  method-medium: {<<: *method, task.density: medium}
  mappo-medium: {<<: *mappo, task.density: medium}
  maa2c-medium: {<<: *maa2c, task.density: medium}
  maacktr-medium: {<<: *maacktr, task.density: medium}

  method-hard: {<<: *method, task.density: hard}
  mappo-hard: {<<: *mappo, task.density: hard}
  maa2c-hard: {<<: *maa2c, task.density: hard}
  maacktr-hard: {<<: *maacktr, task.density: hard}
