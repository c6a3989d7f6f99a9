"""`pin`: writes a choice made in MLflow into params.yaml."""

from pathlib import Path
from tempfile import TemporaryDirectory

from marl_pipeline.config.experiment import load_experiment, write_overrides
from marl_pipeline.core.console import say
from marl_pipeline.core.errors import PipelineError
from marl_pipeline.core.study import PARAMS_FILE, Study
from marl_pipeline.tracking.registry import fetch_policy
from marl_pipeline.tracking.store import Store


def pin_model(study: Study, address: str) -> None:
    if not address.startswith("models:/"):
        raise PipelineError(f"{address} is not an MLflow address, such as models:/merge-default@champion.")
    pins = load_experiment(PARAMS_FILE).params.select.pin
    with TemporaryDirectory() as scratch:
        _, tags = fetch_policy(Store(study), address, Path(scratch))
    if not {"pin", "variant"} <= set(tags):
        raise PipelineError(f"{address} has no `pin` tag, so this pipeline did not log it.")
    write_overrides(PARAMS_FILE, {"select.pin": pins | {tags["variant"]: tags["pin"]}})
    say(f"Pinned {tags['variant']} to {tags['pin']} in {PARAMS_FILE}. Run `dvc repro` to test it.")
