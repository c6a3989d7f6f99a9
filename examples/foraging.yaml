# Level-based foraging. Needs `pip install lbforaging`.
# Its two agents share a reward of 1 between them, so the team's return is twice the return that is reported.
experiment: foraging
task:
  name: lbforaging:Foraging-8x8-2p-2f-coop-v3
  max_steps: 50
train: {steps: 400000, checkpoint_every_steps: 50000, monitor_episodes: 0}
evaluation: {actions: sampled}  # greedy agents that want the same cell block each other for good
interval_eval: {episodes: 64}
select: {episodes: 200, candidates: 2}
test: {episodes: 1000}
compare:
  contrasts: [[mappo-gru-2s, mappo-2s]]
variants:
  mappo:
    learner: &ppo
      {critic: local, parallel_scenes: 128, rollout_steps: 16, gae_lambda: 0.9, epochs: 3, minibatches: 4, width: 128, learning_rate: 0.002,
       final_rate_share: 0.3, entropy_weight: 0.02, discount: 0.97, reward_scale: 0.25}
  mappo-2s: &partly_observed
    task.options.sight: 2  # which makes it Foraging-2s-8x8-2p-2f-coop-v3
    learner: *ppo
  mappo-gru-2s: {<<: *partly_observed, learner.memory: gru}
  qmix:
    task.agent_ids: true
    learner:  # greedy agents never find the second food, and with `boltzmann` some seeds do
      {name: qmix, boltzmann: 1.5, td_lambda: 0.9, parallel_scenes: 32, replay_capacity: 150000, target_rate: 0.02, width: 128,
       final_rate_share: 0.15, epsilon_end: 0.02, epsilon_decay_share: 0.15, normalizer_share: 0.04,
       discount: 0.97, reward_scale: 0.05}
    train: {steps: 900000, checkpoint_every_steps: 150000}
