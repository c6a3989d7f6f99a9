"""One set of values and how it did, and the order of trials."""

from dataclasses import dataclass, field
from statistics import median
from typing import Literal

from marl_pipeline.config.variants import Variant
from marl_pipeline.core.overrides import Overrides
from marl_pipeline.evaluation.selection import Selector
from marl_pipeline.evaluation.summary import Summary

FEWEST_PEERS = 4  # before any trial is pruned


@dataclass(eq=False)
class Trial:
    variant: str
    number: int | None  # None for the settings as they stand
    values: Overrides
    planned: Variant | None = None  # None if its values do not go together
    state: Literal["running", "complete", "pruned", "failed"] = "running"
    note: str = ""
    rungs: list[Summary] = field(default_factory=list)  # at each point where it could be pruned
    summary: Summary = field(default_factory=dict)  # its latest, as the mean of its seeds
    curve: dict[int, Summary] = field(default_factory=dict)  # by checkpoint
    doubt: str | None = None  # a caution that any of its seeds has
    trained: int = 0  # in the unit of its budget

    @property
    def label(self) -> str:
        return f"{self.variant} {'as it stands' if self.number is None else f'trial {self.number}'}"

    def fail(self, reason: str) -> None:
        self.state, self.note, self.summary = "failed", reason, {}


def ranked(trials: list[Trial], rule: Selector) -> list[Trial]:
    """Best first: those that finished, as the selection rule orders them; the pruned by how far they came; the rest."""
    complete = dict(enumerate(trial for trial in reversed(trials) if trial.state == "complete"))
    doubted = {key: trial.doubt for key, trial in complete.items() if trial.doubt}
    order = rule.ranked({key: trial.summary for key, trial in complete.items()}, doubted)
    pruned = [trial for trial in trials if trial.state == "pruned"]
    pruned.sort(key=lambda trial: (len(trial.rungs), rule.merit(trial.summary)), reverse=True)
    return [*(complete[key] for key in order), *pruned, *(trial for trial in trials if trial.state == "failed")]


def is_weak(summary: Summary, peers: list[Summary], rule: Selector) -> bool:
    """Below the median, and no nearer to the rule's limit: a cautious trial may yet be the only one within it."""
    return (
        len(peers) >= FEWEST_PEERS
        and rule.merit(summary) < median(map(rule.merit, peers))
        and rule.excess_risk(summary) >= median(map(rule.excess_risk, peers))
        and rule.excess(summary) >= median(map(rule.excess, peers))
    )
