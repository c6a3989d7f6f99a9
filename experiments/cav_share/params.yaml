# What CAVs do to traffic at a lane drop, from 0 to 100% of the vehicles. More arrive than humans alone can pass.
# It is a lane drop because, at this flow, the published humans crash among themselves on the published ramp.
experiment: cav-share

task:
  road: {kind: lane_drop}
  inflow: {main: 1500, ramp: 600, cav_share: [0.1, 1]}
  target_speeds: [0, 5, 10, 15, 20, 25, 30]
  duration: 30
  reward: {kind: local, collision: 100}

learner:
  preset: standard
  critic: local
  rollout_steps: 16
  epochs: 1
  minibatches: 16
  learning_rate: 0.005
  gae_lambda: 0.9
  entropy_weight: 0.05
  parallel_scenes: 128

train:
  seeds: [0, 1, 2]
  episodes: 20000
  checkpoint_every: 5000

evaluation:
  task: {duration: 60, inflow.cav_share: 0.5}

interval_eval:
  episodes: 64

select:
  candidates: 2
  episodes: 256

test:
  episodes: 256
  conditions:
    share:
      sweep: {inflow.cav_share: [0, 0.2, 0.4, 0.6, 0.8, 1]}
    sumo:
      episodes: 64
      sweep: {inflow.cav_share: [0, 0.2, 0.4, 0.6, 0.8, 1]}

compare:
  contrasts: [[supervised, alone]]
  metrics: [throughput, travel_time, crashed]

plot:
  labels: {share: CAV share, sumo: CAV share in SUMO}
  videos: 2

variants:  # they train alike, and so share their runs
  alone: {}
  supervised: {evaluation.task.supervisor_horizon: 8}
