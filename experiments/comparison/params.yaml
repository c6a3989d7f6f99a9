# The paper's comparison on hard, with more rivals and the same search for every learner.
experiment: comparison

task:
  supervisor: priority
  supervisor_horizon: 0

learner:
  preset: standard
  width: 64
  final_rate_share: 0

train:
  seeds: [0, 1, 2, 3, 4]
  checkpoint_every: 2500
  monitor_episodes: 0

interval_eval:
  episodes: 128

select:
  rule: return  # the paper's measure
  candidates: 1
  episodes: 500

test:
  episodes: 2000
  conditions: []
  baselines: false

compare:
  contrasts:
  - [paper-settings, method]
  - [maa2c, method]
  - [mappo, method]
  - [maacktr, method]
  - [madqn, method]
  - [qmix, method]
  - [idm, mappo]
  - [mpc, mappo]
  metrics: [return, crashed]
  margins: {return: 2, crashed: 0.005}
  max_seeds: 10

tune:
  trials: 6
  recheck: 0
  fixed: [paper-settings]
  adopted:
    method:
      trials: 6
      seeds: 1
      keys: [learner.discount, learner.learning_rate, learner.entropy_weight]
      digest: 045dabecbcec6fc5
    maa2c:
      trials: 6
      seeds: 1
      keys: [learner.discount, learner.learning_rate, learner.entropy_weight]
      digest: ea4d6a012467ca7d
    mappo:
      trials: 6
      seeds: 1
      keys: [learner.discount, learner.learning_rate, learner.entropy_weight]
      digest: 2250fcb681349d4c
    maacktr:
      trials: 6
      seeds: 1
      keys: [learner.discount, learner.trust_region, learner.entropy_weight]
      digest: a474a14d0baa7d32
    madqn:
      trials: 6
      seeds: 1
      keys: [learner.discount, learner.learning_rate, learner.target_rate]
      digest: c6ac14faea8acd1d
    qmix:
      trials: 6
      seeds: 1
      keys: [learner.discount, learner.learning_rate, learner.target_rate]
      digest: eff10761d179893d
  space:
    learner.discount: {low: 0.9, high: 0.99}
    variants.method.learner.learning_rate: {low: 5e-4, high: 6e-3, log: true}
    variants.method.learner.entropy_weight: {low: 0.02, high: 0.3, log: true}
    variants.mappo.learner.learning_rate: {low: 1e-3, high: 8e-3, log: true}
    variants.mappo.learner.entropy_weight: {low: 0.02, high: 0.3, log: true}
    variants.maa2c.learner.discount: {low: 0.97, high: 0.999}
    variants.maa2c.learner.learning_rate: {low: 5e-4, high: 6e-3, log: true}
    variants.maa2c.learner.entropy_weight: {low: 0.05, high: 0.3, log: true}
    variants.maacktr.learner.trust_region: {low: 5e-4, high: 8e-3, log: true}
    variants.maacktr.learner.entropy_weight: {low: 0.005, high: 0.1, log: true}
    variants.madqn.learner.learning_rate: {low: 5e-4, high: 6e-3, log: true}
    variants.madqn.learner.target_rate: {low: 0.01, high: 0.1, log: true}
    variants.qmix.learner.learning_rate: {low: 5e-4, high: 6e-3, log: true}
    variants.qmix.learner.target_rate: {low: 0.01, high: 0.1, log: true}

variants:
  # MAA2C with the paper's additions: state split, masking, the regional reward and the supervisor.
  method:
    task.supervisor_horizon: 8
    task.reward.kind: regional
    learner: {name: maa2c, encoder: state_split, fused: true, parallel_scenes: 128, rollout_steps: 4, discount: 0.9394, learning_rate: 0.00459, entropy_weight: 0.272}
  # The same with the paper's width, constant learning rate and discount: the defaults of maa2c.
  paper-settings:
    task.supervisor_horizon: 8
    task.reward.kind: regional
    learner: {name: maa2c, width: 128, final_rate_share: 1, fused: true}
  # MAA2C without the additions. With a narrower network and a lower discount it never learnt to merge.
  maa2c:
    task.reward.kind: global
    learner: {name: maa2c, encoder: flat, masking: false, width: 128, fused: true, parallel_scenes: 128, rollout_steps: 4, discount: 0.9859, learning_rate: 0.00296, entropy_weight: 0.147}
  mappo:
    learner: {name: mappo, critic: local, parallel_scenes: 256, rollout_steps: 16, epochs: 1, minibatches: 16, gae_lambda: 0.9, discount: 0.9511, learning_rate: 0.00685, entropy_weight: 0.0242}
    test.drivers: {idm: idm, mpc: mpc}
  maacktr:
    learner: {name: maacktr, discount: 0.9345, trust_region: 0.00449, entropy_weight: 0.0244}
  madqn:
    learner: {name: madqn, parallel_scenes: 128, discount: 0.9345, learning_rate: 0.00358, target_rate: 0.0338}
  qmix:
    learner: {name: qmix, gradient_steps: 1, td_lambda: 0.8, discount: 0.9394, learning_rate: 0.00459, target_rate: 0.092}
