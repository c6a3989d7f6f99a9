"""Rounds of trials for every variant, and then the recheck of the best."""

from collections.abc import Callable
from dataclasses import dataclass, field

from marl_pipeline.config.problems import BadSettings
from marl_pipeline.config.search_space import SearchSpace, in_words
from marl_pipeline.config.tune import TuneSettings
from marl_pipeline.core.overrides import Overrides
from marl_pipeline.evaluation.selection import Selector
from marl_pipeline.tuning import sampler
from marl_pipeline.tuning.scorer import Scorer, checkpoint_at
from marl_pipeline.tuning.trial import Trial, is_weak, ranked

RUNGS = 0.25, 0.5  # shares of a trial's training after which it may be pruned


@dataclass
class Search:
    """One variant's."""

    name: str
    space: SearchSpace
    trials: list[Trial] = field(default_factory=list)
    rechecked: list[Trial] = field(default_factory=list)

    @property
    def rule(self) -> Selector:
        condition = self.space.start.select_condition
        return Selector(self.space.start.recipe.select, condition.task, of_roles=condition.role_metrics)

    @property
    def best_first(self) -> list[Trial]:
        return ranked(self.trials, self.rule)

    @property
    def winner(self) -> Trial | None:
        order = ranked(self.rechecked or self.trials, self.rule)
        return next((trial for trial in order if trial.state == "complete"), None)

    def new_trial(self, number: int | None, values: Overrides) -> Trial:
        trial = Trial(self.name, number, values)
        try:
            trial.planned = self.space.variant_with(values)
        except BadSettings as error:
            trial.fail(f"Its values do not go together. {in_words(error)}")
        return trial


def run_rounds(
    searches: list[Search], settings: TuneSettings, scorer: Scorer, on_round: Callable[[list[Trial]], None]
) -> None:
    """Trials are drawn and pruned only between jobs, and together, so the worker count cannot matter."""
    for first in range(0, settings.trials, settings.round_size):
        for search in searches:
            count = min(settings.round_size, settings.trials - first)
            drawn = sampler.draw(search.space, settings, search.best_first, count)
            search.trials += [search.new_trial(number, values) for number, values in enumerate(drawn, first)]
        trials = [trial for search in searches for trial in search.trials[first:]]
        for rung, share in enumerate(RUNGS if settings.prune else ()):
            scorer.score_at(trials, share)
            for search in searches:
                _prune(search, rung)
        scorer.finish(trials)
        on_round(trials)


def _prune(search: Search, rung: int) -> None:
    peers = [trial.rungs[rung] for trial in search.trials if len(trial.rungs) > rung]
    for trial in (trial for trial in search.trials if trial.state == "running"):
        if trial.trained < checkpoint_at(trial, 1) and is_weak(trial.summary, peers, search.rule):
            trial.state = "pruned"


def recheck(searches: list[Search], settings: TuneSettings, scorer: Scorer) -> list[Trial]:
    """The best of many trials is partly luck, so fresh seeds and scenes choose. The start wins a tie."""
    for search in searches if settings.recheck else ():
        best: dict[str, Trial] = {}
        for trial in (trial for trial in search.best_first if trial.state == "complete"):
            best.setdefault(repr(trial.values), trial)
        if again := [search.new_trial(one.number, one.values) for one in list(best.values())[: settings.recheck]]:
            search.rechecked = [search.new_trial(None, {}), *again]
    scorer.finish(trials := [trial for search in searches for trial in search.rechecked])
    return trials
