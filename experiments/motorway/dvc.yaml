# `resolve` checks params.yaml and writes each stage's own settings, with a hash of its code, to results/settings/.
# A stage depends on that file and on earlier outputs, so it reruns only for a change that can affect it.
stages:
  resolve:
    cmd: python -m marl_pipeline stage resolve
    always_changed: true
    params:
      - params.yaml:
    outs:
      - results/settings:
          persist: true  # or a second pipeline would delete it under the first

  train:
    cmd: python -m marl_pipeline stage train
    deps:
      - results/settings/train.json
    outs:
      - results/train

  interval-eval:
    cmd: python -m marl_pipeline stage interval-eval
    deps:
      - results/settings/interval-eval.json
      - results/train
    outs:
      - results/interval_eval

  select:
    cmd: python -m marl_pipeline stage select
    deps:
      - results/settings/select.json
      - results/train
      - results/interval_eval
    outs:
      - results/select
    metrics:
      - results/validation.json:
          cache: false

  test:
    cmd: python -m marl_pipeline stage test
    deps:
      - results/settings/test.json
      - results/train
      - results/select
    outs:
      - results/test
    metrics:
      - results/metrics.json:
          cache: false

  plot:
    cmd: python -m marl_pipeline stage plot
    deps:
      - results/settings/plot.json
      - results/train
      - results/interval_eval
      - results/select
      - results/test
    outs:
      - results/plot

  # DVC cannot see into the MLflow store, so this stage checks it itself.
  track:
    cmd: python -m marl_pipeline stage track
    always_changed: true
    deps:
      - results/test
      - results/plot

plots:
  - validation_return:
      template: by_variant
      title: Return of each checkpoint on validation scenes
      x: checkpoint
      x_label: Training episodes (or steps)
      y: {results/interval_eval/curves.csv: return_mean}
      y_label: Return, mean of the seeds
  - validation_collision_rate:
      template: by_variant
      title: Collision rate of each checkpoint on validation scenes
      x: checkpoint
      x_label: Training episodes (or steps)
      y: {results/interval_eval/curves.csv: collision_rate}
      y_label: Collision rate, mean of the seeds
