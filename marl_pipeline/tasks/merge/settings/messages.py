"""Settings of the messages between CAVs. A plug-in extends them with a payload of its own."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from pydantic import BeforeValidator, Field, SerializeAsAny

from marl_pipeline.core import plugins
from marl_pipeline.core.settings import Float, Int, Share
from marl_pipeline.tasks.merge.settings.sections import Drawn

if TYPE_CHECKING:
    import numpy as np

    from marl_pipeline.tasks.merge.traffic import Traffic

STANDARD = "standard"
ROW_WIDTH = 7  # of a sender in the observation, before any payload
_Metres = Annotated[Float, Field(ge=0, le=5000)]
_Seconds = Annotated[Float, Field(ge=0, le=5)]


class MessageSettings(plugins.PlugIn):
    """At each decision, each CAV broadcasts its true state and its intention. A range is drawn from with each scene."""

    hooks: ClassVar = ("payload",)

    name: str = STANDARD
    """Which messages: these, or a plug-in that adds a payload."""
    range: Annotated[tuple[_Metres, _Metres], Drawn] = (300, 300)
    """How far a message reaches, m."""
    loss: Annotated[tuple[Share, Share], Drawn] = (0, 0)
    """The chance that one receiver misses one message."""
    delay: Annotated[tuple[_Seconds, _Seconds], Drawn] = (0, 0)
    """Seconds until it arrives. It is read at the next decision from then."""
    senders: Annotated[Int, Field(ge=1, le=32)] = 4
    """A CAV listens to the nearest so many that it has heard from."""
    detections: Annotated[Int, Field(ge=0, le=16)] = 0
    """Each message also has the sender's tracks of so many of the vehicles nearest to it."""

    def payload_names(self) -> list[str]:
        """One for each number that `payload` gives."""
        return []

    def payload(self, traffic: Traffic, observations: np.ndarray) -> np.ndarray:
        """What each CAV adds to its message [scenes, agents, names]. `observations` are what it senses itself."""
        return observations[..., :0]

    @property
    def features(self) -> int:
        return self.senders * (ROW_WIDTH + len(self.payload_names()))


def _messages_from(values: Any) -> MessageSettings:
    return plugins.choose(values, MessageSettings, {STANDARD: f"{__name__}:MessageSettings"})


AnyMessages = Annotated[SerializeAsAny[MessageSettings], BeforeValidator(_messages_from)]
