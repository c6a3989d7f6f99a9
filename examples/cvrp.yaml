# Records on CVRPLIB instances. Put .vrp files in the folder, or name another with --set task.folder=...
experiment: cvrp
task: {name: cvrp.py:Routing, folder: cvrplib}
learner: {discount: 1, gae_lambda: 0.9, critic: local, parallel_scenes: 64, imitation_weight: 0.05}
train:
  seeds: [0]
  pool: {quota: 3000}
  checkpoint_every: 1000
interval_eval: {episodes: 64}
select: {candidates: 2, episodes: 128}
test: {episodes: 256}
