"""Whose results these are. Studies, and DVC's experiments within one, share a store without touching each other's."""

import os
from dataclasses import dataclass

from marl_pipeline.core.processes import git
from marl_pipeline.core.study import Study


@dataclass(frozen=True)
class Origin:
    study: str  # where it lies: from the repository's root in a local store, which moves with it, and else in full
    dvc_experiment: str | None
    baseline: str | None  # the commit that the DVC experiment started from

    @classmethod
    def of(cls, study: Study, local_store: bool) -> "Origin":
        place = study.place.as_posix() if local_store else study.address
        named = os.environ.get("DVC_EXP_NAME"), os.environ.get("DVC_EXP_BASELINE_REV")
        return cls(place, *named)

    @property
    def identity(self) -> list[str]:
        """What sets its runs apart. Nothing does for the root study of a local store."""
        if self.dvc_experiment:  # a name is unique only among the experiments of one commit
            return [self.study, self.dvc_experiment, self.baseline or ""]
        return [] if self.study == "." else [self.study]

    @property
    def tags(self) -> dict[str, str]:
        return {"study": self.study} | ({"dvc_experiment": self.dvc_experiment} if self.dvc_experiment else {})

    def named(self, name: str) -> str:
        return f"{self.dvc_experiment}: {name}" if self.dvc_experiment else name

    def git_tags(self, study: Study) -> dict[str, str]:
        """In an experiment's copy, HEAD is a temporary commit, and the real checkout's may have moved on."""
        if not (commit := self.baseline or git(study.folder, "rev-parse", "--verify", "HEAD")):
            return {}
        changed = git(study.folder, "diff", "--name-only", commit, "--")
        return {"mlflow.source.git.commit": commit, "git_uncommitted_changes": str(bool(changed)).lower()}
