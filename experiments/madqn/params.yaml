# Deep Q-learning, with no supervisor, on the three densities.
experiment: madqn

learner:
  preset: standard
  name: madqn

train:
  checkpoint_every: 1000

test:
  conditions: [supervisor_switched]

variants:
  madqn-easy: {task.density: easy}
  madqn-medium: {task.density: medium}
  madqn-hard: {task.density: hard}
