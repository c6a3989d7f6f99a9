"""An observation plug-in: the published table, then how much ramp a CAV has left."""

from dataclasses import replace

import numpy as np

from marl_pipeline.core.interfaces import Spaces
from marl_pipeline.tasks.merge.parts import ObservationSettings
from marl_pipeline.tasks.merge.road import MERGE_END
from marl_pipeline.tasks.merge.traffic import Traffic


class RampLeft(ObservationSettings):
    sight: float = 100  # m

    def spaces(self, published: Spaces) -> Spaces:
        return replace(published, observation_size=published.observation_size + 1)

    def observe(self, traffic: Traffic, published: np.ndarray) -> np.ndarray:
        left = np.where(traffic.on_ramp, (MERGE_END - traffic.x) / self.sight, 1).clip(0, 1)
        return np.concatenate([published, traffic.cavs(left)[..., None]], axis=-1)
