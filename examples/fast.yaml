# A recipe that trains faster than the shipped one, crashes more often, and still reaches a return of 70 on hard.
experiment: fast
task:
  reward: {collision: 50, global_share: 0.25}
learner: {preset: standard, critic: local, width: 32, epochs: 1, parallel_scenes: 256, rollout_steps: 16, learning_rate: 0.01}
train: {checkpoint_every: 1000}
select: {candidates: 3}
