# yaml-language-server: $schema=params.schema.json
# A starting point for an outside environment. Keys that are left out take their defaults.
experiment: $experiment

task:
  name: $name
  options: {}              # keyword arguments of the environment

$recipe
  seeds: [0, 1, 2]
  monitor_episodes: 0

interval_eval: {episodes: 8}
select: {episodes: 32, candidates: 3}
test: {episodes: 100, conditions: []}
compare: {baseline: random}
