# The comparison of Chen et al. (2023): their method and its three rivals, on three densities, with no search.
experiment: paper

task:
  supervisor: priority
  supervisor_horizon: 0

learner:
  preset: standard

train:
  seeds: [0, 2000, 2021]  # the paper's
  episodes: 20000
  checkpoint_every: 2000
  monitor_episodes: 0

interval_eval:
  episodes: 128

select:
  rule: return  # the paper's measure; most of these runs never come within safety_first's limit
  candidates: 2
  episodes: 1000

test:
  seeds: 10000-12999  # scenes that had no part in choosing the contrasts
  baselines: false
  conditions:
    supervisor_switched: {episodes: 500}
    published_curve: {}

# Verdicts are for hard, where the published gaps are widest.
compare:
  contrasts:
    - [mappo-hard, method-hard]
    - [maa2c-hard, method-hard]
    - [maacktr-hard, method-hard]
  metrics: [return, crashed]
  margins: {return: 2, crashed: 0.005}
  min_seeds: 6
  max_seeds: 12

plot:
  checkpoints: [selected]
  colors:  # a learner keeps its colour in every panel
    method-easy: "#004488"
    method-medium: "#004488"
    method-hard: "#004488"
    mappo-easy: "#ddaa33"
    mappo-medium: "#ddaa33"
    mappo-hard: "#ddaa33"
    maa2c-easy: "#bb5566"
    maa2c-medium: "#bb5566"
    maa2c-hard: "#bb5566"
    maacktr-easy: "#000000"
    maacktr-medium: "#000000"
    maacktr-hard: "#000000"

variants:
  # MAA2C with the paper's additions: state split, masking, the regional reward and the supervisor.
  method-easy: &method
    task.density: easy
    task.supervisor_horizon: 8
    task.reward.kind: regional
    learner: {name: maa2c, encoder: state_split, masking: true}
  mappo-easy: &mappo
    task.density: easy
    learner: {name: mappo}
  # MAA2C without those additions. At the method's settings it learns little on hard, so it has its own.
  maa2c-easy: &maa2c
    task.density: easy
    task.reward.kind: global
    learner: {name: maa2c, encoder: flat, masking: false, learning_rate: 0.002, barrier_weight: 0.1, parallel_scenes: 128, rollout_steps: 4}
  maacktr-easy: &maacktr
    task.density: easy
    learner: {name: maacktr}

  method-medium: {<<: *method, task.density: medium}
  mappo-medium: {<<: *mappo, task.density: medium}
  maa2c-medium: {<<: *maa2c, task.density: medium}
  maacktr-medium: {<<: *maacktr, task.density: medium}

  method-hard: {<<: *method, task.density: hard, train.seeds: [0, 2000, 2021, 1, 2, 3, 4, 5, 6, 7, 8, 9]}
  mappo-hard: {<<: *mappo, task.density: hard, train.seeds: [0, 2000, 2021, 1, 2, 3]}
  maa2c-hard: {<<: *maa2c, task.density: hard, train.seeds: [0, 2000, 2021, 1, 2, 3, 4, 5, 6, 7, 8, 9]}
  maacktr-hard: {<<: *maacktr, task.density: hard, train.seeds: [0, 2000, 2021, 1, 2, 3, 4, 5, 6, 7, 8, 9]}
