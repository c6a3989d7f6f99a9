# Do messages between CAVs help on a motorway with faulty sensors, and how many can be lost?
experiment: messages

task:
  scenario: motorway
  duration: 40
  inflow: {cav_share: 0.5}
  sensing: {position_noise: 2, speed_noise: 1, dropout: 0.2, delay: 0.4}
  tracker: true
  observed_vehicles: 7
  supervisor: envelope
  reward: {kind: local}

learner: {name: ippo, parallel_scenes: 32, rollout_steps: 16}
train: {seeds: [0, 1, 2], episodes: 1000, checkpoint_every: 500, monitor_episodes: 0}
interval_eval: {episodes: 32}
select: {rule: last, episodes: 32}

variants:
  messages: {task.messages: {range: 300, loss: [0, 0.9], detections: 4}, evaluation.task.messages.loss: 0}
  none: {}

test:
  episodes: 256
  baselines: false
  drivers: {idm: idm}
  conditions:
    loss: {sweep: {messages.loss: [0, 0.5, 0.9]}}  # `none` has no such key, and so is a flat line

compare: {contrasts: [[messages, none]], conditions: [loss]}

plot:
  style: column
  labels: {messages: Messages, none: No messages, idm: IDM, loss: Share of messages lost}
