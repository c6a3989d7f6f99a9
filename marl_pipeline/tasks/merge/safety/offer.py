"""What the rest of the pipeline can ask about a merge task's supervisor."""

from marl_pipeline.core.interfaces import Onboard
from marl_pipeline.core.overrides import Overrides
from marl_pipeline.tasks.extras import Supervision
from marl_pipeline.tasks.merge.parts import PUBLISHED
from marl_pipeline.tasks.merge.settings.task import MergeTask

_SIGHTS = {"truth": "sees the truth", "sensing": "own sensing"}


class MergeSupervision(Supervision[MergeTask]):
    def keys(self) -> Overrides:
        if not self.task.supervisor_horizon:
            return {}
        values = self.task.plain()
        return {key: values[key] for key in ("supervisor", "supervisor_horizon", "supervisor_extension")}

    def caption(self) -> str:
        supervisor = self.task.supervisor
        return f"{supervisor.label(self.task)} ({_SIGHTS[supervisor.sees]})" if self.task.supervisor_horizon else "off"

    def notes(self) -> list[str]:
        return self.task.supervisor.notes(self.task) if self.task.supervisor_horizon else []

    def switched_off(self) -> MergeTask:
        return self.task.model_copy(update={"supervisor_horizon": 0})

    def network_alone(self) -> MergeTask:
        return self.switched_off().model_copy(update={"tracker": False})

    def onboard(self) -> Onboard | None:
        task = self.task
        # An observation plug-in reads the simulator, so it stays there, and so does a tracker that feeds it.
        tracks = task.tracker and task.observation.name == PUBLISHED
        supervises = bool(task.supervisor_horizon) and task.supervisor.needs_only_sensors()
        if task.messages or not (tracks or supervises):  # messages come from the other vehicles, through the simulator
            return None
        from marl_pipeline.tasks.merge.safety.onboard import MergeOnboard  # loads Numba

        return MergeOnboard(task, tracks, supervises)
