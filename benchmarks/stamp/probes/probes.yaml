# Each component's probes. One is overrides of `shared`, and what to `do`: train (the default), step, or score `who`.
# A probe should reach every branch that a setting can choose. A new one counts from the next stamp on.
shared:
  task: {name: parts.py:Everything}
  learner: {parallel_scenes: 6, rollout_steps: 5, width: 16}
  train: {seeds: [3], episodes: 48, checkpoint_every: 24}
  test: {episodes: 30, conditions: []}

probes:
  training loop:
    plain: {}
    continuous: {task.continuous: true, learner.critic: state}
    memory: {learner.memory: gru}
    a stack, unmasked: {learner.memory: stack, learner.masking: false, learner.warmup_episodes: 10}
    a curriculum: {train.curriculum: [{episodes: 12, task: {shift: 2}}], learner.normalizer_share: 0.3}
    by steps: {train: {episodes: null, checkpoint_every: null, steps: 200, checkpoint_every_steps: 100}}
    constraints: {learner.constraints: {length: {max: 2}, return: 100}}
    a pool: {train.episodes: null, train.pool: {instances: 3, quota: 12, quotas: {scene-1: 24}}, learner.imitation_weight: 0.5}
    groups: {task: {name: merge, density: easy, duration: 2}, learner: {groups: by_name, memory: gru}}
    a frozen group: {task: {name: merge, density: easy, duration: 2}, train.frozen.through: random}
  evaluator:
    opponents: {do: score, who: random, task: {name: classic/tictactoe-v3}}
    greedy: {do: score, who: untrained, test.episodes: 150}
    sampled: {do: score, who: untrained, evaluation: {actions: sampled, discount: 0.9}}
    continuous: {do: score, who: untrained, task.continuous: true}
    continuous and sampled: {do: score, who: untrained, task.continuous: true, evaluation.actions: sampled}
    squashed: {do: score, who: untrained, task.continuous: true, evaluation.actions: sampled, learner.name: masac}
    action values: {do: score, who: untrained, learner.name: madqn}
    memory: {do: score, who: untrained, learner.memory: gru}
    a stack, unmasked: {do: score, who: untrained, learner.memory: stack, learner.masking: false}
    random: {do: score, who: random, test.conditions: {shared: {episodes_per_seed: 9, split: validation}}}
    random and continuous: {do: score, who: random, task.continuous: true}
    a driver: {do: score, who: own, test.drivers: {own: parts.py:Drawing}}
  learner mappo:
    plain: {learner: {fused: false, learning_rate: 0.03}}
    fused: {learner: {fused: true, learning_rate: 0.03}}
    the preset: {learner.preset: fast}
    the barrier: {learner: {fused: false, barrier_weight: 0.3}}
    fused attention in a stack: {learner: {encoder: attention, memory: stack}}
    fused, apart: {learner: {fused: true, shared_network: false, critic_width: 8, critic_learning_rate: 0.02, value_loss: huber}}
    fused and continuous: {learner.fused: true, task.continuous: true}
    fused with memory: {learner: {preset: fast, minibatches: 2, memory: {name: gru, sequence_length: 3}}}
    fused, split: {learner: {fused: true, encoder: state_split, masking: false, normalize_advantages: false}}
    apart: {learner: {critic: state, shared_network: false, critic_width: 8, value_loss: huber, final_rate_share: 0.5}}
    memory: {learner: {name: ippo, memory: {name: gru, sequence_length: 3}, shared_network: false}}
    a central critic with memory: {learner: {critic: state, memory: gru}}
    continuous: {task.continuous: true, learner.normalize_advantages: false}
  learner maa2c:
    plain: {learner: {name: maa2c, encoder: flat, fused: false}}
    fused: {learner: {name: maa2c, fused: true}}
    fused with adam: {learner: {name: maa2c, fused: true, optimizer: adam, critic: central, encoder: flat}}
    memory: {learner: {name: maa2c, encoder: flat, memory: gru, optimizer: adam}, task.continuous: true}
  learner maacktr:
    plain: {learner: {name: maacktr, inverse_every: 2}}
    apart: {learner: {name: maacktr, shared_network: false, critic: central, trust_region: 10}}
  learner madqn:
    plain: {learner: {name: madqn, batch_size: 16, replay_capacity: 100}}
    a stack: {learner: {name: iql, boltzmann: 0.5, batch_size: 16, memory: stack}}
  learner qmix:
    qmix: {learner: {name: qmix, batch_size: 16}}
    with no state: {learner: {name: qmix, batch_size: 16}, task.has_state: false}
    vdn with memory: {learner: {name: vdn, batch_size: 16, memory: {name: gru, sequence_length: 3, burn_in: 1}}}
  learner masac:
    plain: {learner: {name: masac, batch_size: 16, warmup_episodes: 10}, task.continuous: true}
  encoder flat:
    plain: {learner.fused: false}
  encoder state_split:
    plain: {learner: {encoder: state_split, fused: false}}
    a stack: {learner: {encoder: state_split, memory: stack}}
  encoder per_vehicle:
    plain: {learner.encoder: per_vehicle}
    absent rows: {learner.encoder: per_vehicle, task: {name: merge, density: easy, observed_vehicles: 9, duration: 2}}
  encoder pointnet:
    plain: {learner.encoder: pointnet}
    absent rows: {learner.encoder: pointnet, task: {name: merge, density: easy, observed_vehicles: 9, duration: 2}}
  encoder attention:
    plain: {learner: {encoder: attention, fused: false}}
    absent rows: {learner: {encoder: attention, fused: false}, task: {name: merge, density: easy, observed_vehicles: 9, duration: 2}}
    a stack: {learner: {encoder: attention, memory: stack}}
  encoder cnn:
    large: {task: {name: parts.py:Camera, options: {side: 50}}, learner.memory: stack}
    small, replayed: {task: {name: parts.py:Camera}, learner: {name: madqn, batch_size: 16, replay_capacity: 100}}
  outside task:
    in one call: {task: {name: CartPole-v1, max_steps: 15}}
    turns: {do: step, task: {name: classic/tictactoe-v3}, test.episodes: 3}
    wrapped: {do: step, task: {name: CartPole-v1, max_steps: 15, wrappers: ["gymnasium.wrappers:TimeAwareObservation"]}, test.episodes: 2}
    one agent: {do: step, task: {name: CartPole-v1, max_steps: 15}, test.episodes: 4}
    continuous: {do: step, task: {name: Pendulum-v1, max_steps: 15}, test.episodes: 4}
    nested: {do: step, task: {name: parts.py:Dials, metrics: {miss: mean, is_success: last}}, test.episodes: 4}
    scored: {do: score, who: random, task: {name: parts.py:Dials}}
    a team: {do: step, task: {name: mpe2.simple_spread_v4, options: {max_cycles: 9}}, test.episodes: 2}
    unlike agents: {do: step, task: {name: mpe2.simple_speaker_listener_v4, max_steps: 9}, test.episodes: 2}
    tuples: {do: step, task: {name: "lbforaging:Foraging-5x5-2p-1f-v3", max_steps: 9}, test.episodes: 3}
    highway-env: {do: step, task: {name: "highway_env:highway-fast-v0", max_steps: 3}, test.episodes: 1, train.episodes: 5}
  vmas:
    plain: {do: step, task: {name: vmas/balance, max_steps: 5, metrics: {pos_rew: mean}}, test.episodes: 3, train.episodes: 12}
  merge task:
    published: &long {do: step, task: {name: merge}, test.episodes: 60, train.episodes: 210}
    resumed: {task: {name: merge, tracker: true, sensing.delay: 0.2, duration: 12}}
    curves: {<<: *long, task: {name: merge, density: easy, published_curve_counts: true, reward.kind: regional}}
    lanes: &lanes {<<: *long, task: {name: merge, through_lanes: 3, humans: varied, reward: {kind: local, jerk: 0.1}}}
    lane drop: &drop {<<: *long, task: {name: merge, road.kind: lane_drop, humans: {name: textbook, politeness: [0, 1], speed: [20, 30]}, reward.kind: global}}
    inflow: &inflow {<<: *long, task: {name: merge, duration: 40, inflow: {main: [600, 2400], cav_share: [0, 0.4]}, target_speeds: [0, 10, 20, 30]}}
    motorway: &motorway {<<: *long, task: {name: merge, scenario: motorway, observe_length: true, inflow: {main: [900, 2200], ramp: [300, 900], cav_share: [0, 0.1]}}, train.episodes: 600}
    trucks: &trucks {<<: *long, task: {name: merge, trucks: 0.4, through_lanes: 2, lane_change_duration: 3}}
    continuous: &steered {<<: *long, task: {name: merge, control: continuous, acceleration_limits: [-4, 2], observe_acceleration: true}}
    faults: {<<: *long, task: {name: merge, sensing: &faults {position_noise: [0, 2], speed_noise: 1, dropout: 0.1, delay: [0, 0.5], lateral_noise: 0.3}}}
    tracker: {<<: *long, task: {name: merge, sensing: *faults, tracker: true, inflow: {}}}
    messages: {<<: *long, task: {name: merge, sensing: *faults, tracker: true, inflow: {}, messages: {range: [50, 300], loss: 0.3, delay: [0, 0.5], detections: 2}}}
    constrained: {task: {name: merge, duration: 3, reward.speed_floor: 0, metrics: {a: parts.py:Measure}}, learner.constraints: {rms_jerk: 1, comfortable: 1, merged_cavs: 1, min_ttc: 10, a: {max: -9}}}
    plug-ins: {<<: *long, task: {name: merge, reward: parts.py:Reward, observation: parts.py:Observation, inflow: {}, metrics: {a: parts.py:Measure, b: {name: parts.py:Measure, over_steps: max}, c: {name: parts.py:Measure, over_steps: last}}}}
    idle: {do: score, who: idle, task: {name: merge, control: continuous}}
    brake: {do: score, who: brake, task: {name: merge, inflow: {}}}
    merge_now: {do: score, who: merge_now, task: {name: merge}}
    a policy that merges: {do: score, who: smooth-hard, task: {name: merge, observe_acceleration: true, target_speeds: [0, 5, 10, 15, 20, 25, 30], acceleration_limits: [-4, 2.4]}}
  backend compiled:
    published: *long
    lanes: *lanes
    lane drop: *drop
    inflow: *inflow
    continuous: *steered
    motorway: *motorway
    trucks: *trucks
    jerk limit: {<<: *long, task: {name: merge, jerk_limit: 4, target_speeds: [0, 10, 20, 30]}}
    connected lanes: {<<: *long, task: {name: merge, neighbour_vehicles_connected_lanes: true, simulation_frequency: 10}}
  backend highway_env:
    published: &short {do: step, task: {name: merge, backend: highway_env, supervisor: joint}, test.episodes: 2, train.episodes: 50}
    inflow: {<<: *short, task: {name: merge, backend: highway_env, inflow: {cav_share: 0.2}, humans: varied}, train.episodes: 15}
    jerk limit: {<<: *short, task: {name: merge, backend: highway_env, jerk_limit: 4, emergency_braking: 8, supervisor: envelope, target_speeds: [0, 10, 20, 30]}}
    continuous: {<<: *short, task: {name: merge, backend: highway_env, control: continuous, density: easy}, test.episodes: 3}
    motorway: {<<: *short, task: {name: merge, backend: highway_env, scenario: motorway}, train.episodes: 12}
  backend sumo:
    published: &some {do: step, task: {name: merge, backend: sumo}, test.episodes: 6, train.episodes: 110}
    inflow: {<<: *some, task: {name: merge, backend: sumo, inflow: {}, through_lanes: 2, humans: varied, sumo.car_following: eidm}}
    continuous: {<<: *some, task: {name: merge, backend: sumo, control: continuous, road.kind: lane_drop}}
    motorway: {<<: *some, task: {name: merge, backend: sumo, scenario: motorway}, test.episodes: 2}
  supervisors joint and priority:
    motorway: {<<: *long, task: {name: merge, supervisor: joint, scenario: motorway}, test.episodes: 6}
    joint: {<<: *long, task: {name: merge, supervisor: joint, supervisor_extension: 10, reward.override: 1}}
    priority: {<<: *long, task: {name: merge, supervisor: priority, through_lanes: 2}}
    inflow: {<<: *long, task: {name: merge, supervisor: joint, inflow: {}}, test.episodes: 15}
  supervisor envelope:
    motorway: {<<: *long, task: {name: merge, supervisor: envelope, scenario: motorway}}
    emergencies: {<<: *long, task: {name: merge, supervisor: envelope, scenario: motorway, jerk_limit: 4, emergency_braking: 8, inflow.main: 1900}, test.episodes: 10}
    plain: {<<: *long, task: {name: merge, supervisor: envelope, target_speeds: [0, 10, 20, 30], acceleration_limits: [-6, 3]}}
    faults: {<<: *long, task: {name: merge, supervisor: envelope, target_speeds: [0, 10, 20, 30], sensing: *faults, through_lanes: 2, inflow: {}}}
  supervisor plug-in:
    plain: {<<: *long, task: {name: merge, supervisor: parts.py:Guard, sensing: *faults}}
  driver idm:
    motorway: {do: score, who: idm, task: {name: merge, scenario: motorway}, test.drivers: {idm: idm}}
    plain: {do: score, who: idm, task: {name: merge}, test.drivers: {idm: idm}}
    inflow: {do: score, who: idm, task: {name: merge, inflow: {}, through_lanes: 2, sensing: *faults}, test.drivers: {idm: idm}}
  driver mpc:
    over idm: {do: score, who: mpc, task: {name: merge, duration: 8}, test: {episodes: 2, drivers: {mpc: {name: mpc, horizon: 15}}}}
    over a policy: {do: score, who: mpc, task: {name: merge, duration: 4}, test: {episodes: 2, drivers: {mpc: {name: mpc, horizon: 8, policy: best-hard}}}}
