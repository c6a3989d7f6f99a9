# Whether memory or attention helps on hard. Each variant is trained and tested with the same sensors, and no tracker.
experiment: memory

learner:
  preset: standard
  critic: local
  parallel_scenes: 256
  rollout_steps: 16
  epochs: 1
  minibatches: 16
  learning_rate: 0.005
  gae_lambda: 0.9
  entropy_weight: 0.05

train:
  seeds: [0, 1, 2, 3, 4]
  checkpoint_every: 2000
  monitor_episodes: 0

interval_eval:
  episodes: 128

select:
  candidates: 2
  episodes: 1000

test:
  conditions: []

compare:
  contrasts:
    - [gru, plain]
    - [attention, plain]
    - [gru-faulty, plain-faulty]
    - [stack-faulty, plain-faulty]
    - [attention-faulty, plain-faulty]
  metrics: [return, crashed]
  margins: {return: 1, crashed: 0.005}

plot:
  videos: 0

variants:
  plain: {}
  gru: &gru {learner.memory: gru, learner.learning_rate: 0.01}  # the best of three rates, in short runs on validation scenes
  attention: &attention {learner.encoder: attention}
  plain-faulty: &faulty
    task.sensing: {position_noise: 2, speed_noise: 1, dropout: 0.1, delay: 0.4}
  gru-faulty: {<<: [*gru, *faulty]}
  stack-faulty: {<<: *faulty, learner.memory: stack}
  attention-faulty: {<<: [*attention, *faulty]}
