# A search from poor settings: marl-pipeline tune --params examples/tune.yaml
experiment: tune
task: {density: medium}
learner:
  preset: standard
  critic: local
  parallel_scenes: 256
  rollout_steps: 16
  epochs: 1
  learning_rate: 0.0002
  entropy_weight: 0.002
  discount: 0.999
  gae_lambda: 1.0
  minibatches: 4
train: {episodes: 20000, checkpoint_every: 1000}
select: {candidates: 3}
tune:
  trials: 30
  space:
    learner.learning_rate: {low: 0.0001, high: 0.03, log: true}
    learner.entropy_weight: {low: 0.001, high: 0.5, log: true}
    learner.discount: {low: 0.8, high: 0.999}
    learner.gae_lambda: {low: 0.5, high: 1.0}
    learner.minibatches: {low: 2, high: 32, log: true}
