"""A reward plug-in: the published reward, less a cost for hard acceleration and braking."""

import numpy as np

from marl_pipeline.tasks.merge.parts import RewardSettings
from marl_pipeline.tasks.merge.traffic import Traffic


class Comfort(RewardSettings):
    comfort: float = 0.001  # becomes the key task.reward.comfort

    def rewards(self, traffic: Traffic, published: np.ndarray) -> np.ndarray:
        return published - self.comfort * traffic.cavs(traffic.acceleration) ** 2
