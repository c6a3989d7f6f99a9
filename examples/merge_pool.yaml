# Records on twelve fixed merge scenes, with and without imitating them.
experiment: merge-pool
train:
  seeds: [0]
  pool: {instances: 12, quota: 400}
select: {candidates: 2, episodes: 500}
test: {episodes: 500, conditions: []}
variants:
  plain: {}
  imitation: {learner.imitation_weight: 0.05}
