"""All that touches Prefect. A study's flow imports only this module."""

from marl_pipeline.orchestration.deployments import serve
from marl_pipeline.orchestration.pipeline import run_study

__all__ = ["run_study", "serve"]
