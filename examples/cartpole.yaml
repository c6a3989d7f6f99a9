experiment: cartpole
task: {name: CartPole-v1}
learner: {discount: 0.98, gae_lambda: 0.9, reward_scale: 20, parallel_scenes: 16, epochs: 4, minibatches: 2, learning_rate: 0.002}
train: {episodes: 600, checkpoint_every: 100, monitor_episodes: 4}
interval_eval: {episodes: 16}
select: {episodes: 32, candidates: 2}
test: {episodes: 100}
