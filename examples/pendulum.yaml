experiment: pendulum
task: {name: Pendulum-v1}
learner: {name: masac, discount: 0.98, parallel_scenes: 4, batch_size: 128, normalizer_share: 0.1}
train: {episodes: 120, checkpoint_every: 20, monitor_episodes: 4}
interval_eval: {episodes: 16}
select: {episodes: 64, candidates: 2}
test: {episodes: 200}
