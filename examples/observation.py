"""An observation plug-in: the published table, then how much ramp a CAV has left."""

from dataclasses import replace

import numpy as np

from marl_pipeline.merge import MERGE_END, ObservationSettings, Spaces, Traffic


class RampLeft(ObservationSettings):
    sight: float = 100  # m

    def spaces(self, published: Spaces) -> Spaces:
        return replace(published, observation_size=published.observation_size + 1)

    def feature_names(self, published: list[str]) -> list[str]:
        return [*published, f"ramp left / {self.sight:g} m"]

    def observe(self, traffic: Traffic, published: np.ndarray) -> np.ndarray:
        left = np.where(traffic.on_ramp, (MERGE_END - traffic.x) / self.sight, 1).clip(0, 1)
        return np.concatenate([published, traffic.cavs(left)[..., None]], axis=-1)
