"""All that touches Prefect. A study's flow imports only this module."""

from marl_pipeline.orchestration.deployments import serve
from marl_pipeline.orchestration.flows import decide_study, run_study, tune_study

__all__ = ["decide_study", "run_study", "serve", "tune_study"]
