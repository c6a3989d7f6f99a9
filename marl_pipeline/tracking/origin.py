"""Whose results these are. Studies, and DVC's experiments within one, share a store without touching each other's."""

import os
import secrets
from dataclasses import dataclass

from marl_pipeline import migrations
from marl_pipeline.core.files import digest_of, replacing
from marl_pipeline.core.processes import git
from marl_pipeline.core.study import ID_FILE, LEDGER, Study


def study_id(study: Study) -> str:
    """A study that has none yet gets it from its first commit, so that all its clones agree."""
    file = study.root / study.place / ID_FILE
    if not (file.is_file() and file.read_text(encoding="utf-8-sig").strip()):
        first = git(study.root, "rev-list", "--max-parents=0", "HEAD")
        new = digest_of([first, study.place.as_posix()]) if first else secrets.token_hex(8)
        with replacing(file) as draft:
            draft.write_text(f"{new}\n", encoding="utf-8")
    return file.read_text(encoding="utf-8-sig").strip()


@dataclass(frozen=True)
class Origin:
    study: str  # its id
    earlier_names: list[str]  # under which a store may know it
    dvc_experiment: str | None
    baseline: str | None  # the commit that the DVC experiment started from

    @classmethod
    def of(cls, study: Study, local_store: bool) -> "Origin":
        named = os.environ.get("DVC_EXP_NAME"), os.environ.get("DVC_EXP_BASELINE_REV")
        return cls(study_id(study), migrations.earlier_study_names(study, local_store), *named)

    def owns(self, tags: dict[str, str]) -> bool:
        return tags.get("study", migrations.ROOT_STUDY) in (self.study, *self.earlier_names)

    def keys(self, identity: object) -> list[str]:
        """The key of a run of this study, and then those that it may have had."""
        # A DVC experiment's name is unique only among those of one commit.
        trial = [self.dvc_experiment, self.baseline or ""] if self.dvc_experiment else []
        earlier = (migrations.earlier_run_key(identity, name, trial) for name in self.earlier_names)
        return [digest_of([identity, self.study, *trial]), *earlier]

    @property
    def tags(self) -> dict[str, str]:
        return {"study": self.study} | ({"dvc_experiment": self.dvc_experiment} if self.dvc_experiment else {})

    def named(self, name: str) -> str:
        return f"{self.dvc_experiment}: {name}" if self.dvc_experiment else name

    def git_tags(self, study: Study) -> dict[str, str]:
        """In an experiment's copy, HEAD is a temporary commit, and the real checkout's may have moved on."""
        if not (commit := self.baseline or git(study.folder, "rev-parse", "--verify", "HEAD")):
            return {}
        changed = git(study.folder, "diff", "--name-only", commit, "--", f":(top,exclude)*{LEDGER}")
        return {"mlflow.source.git.commit": commit, "git_uncommitted_changes": str(bool(changed)).lower()}
