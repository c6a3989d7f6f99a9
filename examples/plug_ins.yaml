# The merge task with seven of the plug-ins in this folder, beside the plain recipe.
# The runs are too short to rank them. REINFORCE improves in training, but its greedy actions are still poor.
experiment: plug-ins
task:
  density: easy
  metrics:
    tailgating: {name: metric.py:Tailgating, time_gap: 1.2}
train: {seeds: [0], episodes: 3000, checkpoint_every: 1000}
select: {episodes: 500, candidates: 2}
test:
  episodes: 1000
  conditions: []
  drivers:
    gap keeper: {name: driver.py:GapKeeper, time_gap: 1.5}
variants:
  plain: {}
  reward: {task.reward: {name: reward.py:Comfort, comfort: 0.002}}
  observation: {task.observation: {name: observation.py:RampLeft}}
  supervisor: {task.supervisor: {name: supervisor.py:Barrier, time_gap: 0.5}}
  encoder: {learner.encoder: {name: encoder.py:Deep, layers: 3}}
  learner: {learner: {name: learner.py:Reinforce, parallel_scenes: 32}}
