# highway-env from pixels: two grayscale frames, in lighter traffic than its default, which steps more quickly.
experiment: highway-images
task:
  name: highway-fast-v0
  options:
    config:
      vehicles_count: 10
      observation: {type: GrayscaleObservation, observation_shape: [128, 32], stack_size: 2, weights: [0.3, 0.59, 0.11], scaling: 1.75}
learner: {name: madqn, discount: 0.85, reward_scale: 1, parallel_scenes: 4, rollout_steps: 1, batch_size: 64, gradient_steps: 1,
          replay_capacity: 20000, target_rate: 0.03, epsilon_end: 0.05}
train: {seeds: [0], steps: 20000, checkpoint_every_steps: 5000, monitor_episodes: 0}
interval_eval: {episodes: 16}
select: {episodes: 32, candidates: 1}
test: {episodes: 100}
