# The merge task with acceleration and steering as actions.
experiment: continuous
task: {density: easy, control: continuous, reward: {collision: 50}}
train: {episodes: 5000, checkpoint_every: 500}
select: {candidates: 3, episodes: 1000}
variants:
  mappo: {}
  masac: {learner.name: masac}
