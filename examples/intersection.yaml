# highway-env's two-agent intersection, whose spaces are Tuples. It takes about 20 steps a second on each core.
experiment: intersection
task:
  name: intersection-multi-agent-v1
  max_steps: 13
  options:  # the nearest vehicles, as each car sees them from where it is
    config:
      observation:
        type: MultiAgentObservation
        observation_config:
          {type: Kinematics, vehicles_count: 5, features: [presence, x, y, vx, vy, cos_h, sin_h], absolute: false, see_behind: true,
           features_range: {x: [-100, 100], y: [-100, 100], vx: [-20, 20], vy: [-20, 20]}}
learner: {name: madqn, discount: 0.95, reward_scale: 2, width: 128, parallel_scenes: 4, rollout_steps: 1, batch_size: 128,
          gradient_steps: 2, target_rate: 0.02, epsilon_end: 0.05, normalizer_share: 0.3}
train: {seeds: [0], steps: 12000, checkpoint_every_steps: 6000, monitor_episodes: 0}
interval_eval: {episodes: 8}
select: {rule: last, episodes: 8}
test: {episodes: 100}
compare: {baseline: random}
