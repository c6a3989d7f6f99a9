# Do messages between CAVs help on a motorway with faulty sensors, and how many can be lost?
experiment: messages

task:  # the vehicle, envelope and reward are those of the shipped policy `motorway`
  scenario: motorway
  duration: 40
  inflow: {cav_share: 0.5}
  sensing: {position_noise: 1, speed_noise: 0.5, dropout: 0.2, delay: 0.4}
  tracker: true
  observed_vehicles: 11
  observe_length: true
  observe_acceleration: true
  acceleration_limits: [-3.9, 2.3]
  jerk_limit: 3.8
  emergency_braking: 8
  supervisor: {name: envelope, follower_braking: 8, follower_response: 0.25, deviations: 1}
  reward: {kind: local, speed: 1.5, speed_floor: 0, headway: 1, lane_change: 0.3, override: 0.1}

learner: {name: ippo, constraints: {merged_cavs: 0.995}, parallel_scenes: 32, rollout_steps: 16, minibatches: 16,
          barrier_weight: 0.15, discount: 0.97, entropy_weight: 0.05}
train: {seeds: [0, 1, 2], episodes: 2500, checkpoint_every: 500, monitor_episodes: 0}
interval_eval: {episodes: 32}
select: {rule: last, episodes: 32}

variants:
  messages: {task.messages: {range: 300, loss: [0, 0.9], detections: 4}, evaluation.task.messages.loss: 0}
  none: {}

test:
  episodes: 256
  baselines: false
  drivers: {idm: idm}
  conditions: {loss: {sweep: {messages.loss: [0, 0.5, 0.9]}}}  # `none` has no such key, and so is a flat line

compare: {contrasts: [[messages, none]], conditions: [loss]}
plot: {style: column, labels: {messages: Messages, none: No messages, idm: IDM, loss: Share of messages lost}}
