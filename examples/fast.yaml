# The quickest recipe that still reaches a return of 70 on hard. benchmarks/speed.py times it.
experiment: fast
learner: {width: 32, epochs: 1, parallel_scenes: 256, rollout_steps: 16, learning_rate: 0.005}
