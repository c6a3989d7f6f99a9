learner:                   # for one agent with continuous actions
  name: masac
  width: 128
  discount: 0.98
  parallel_scenes: 2
  normalizer_share: 0.2

train:
  steps: 20000             # raise it if the curve still climbs
