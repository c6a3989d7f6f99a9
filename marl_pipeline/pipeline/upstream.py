"""What a scoring stage knows of the stages before it. A stage reads that from results/, and `plan` from the store."""

from dataclasses import dataclass, field
from typing import Any

from rich.progress import Progress

from marl_pipeline.core.console import console, say
from marl_pipeline.core.errors import PipelineError
from marl_pipeline.core.files import read_json
from marl_pipeline.core.study import RunFolder, Study
from marl_pipeline.core.tables import read_table
from marl_pipeline.evaluation.settings import Condition
from marl_pipeline.evaluation.summary import Summary, known
from marl_pipeline.jobs.job import Job
from marl_pipeline.jobs.runner import Failures, Runner
from marl_pipeline.jobs.scoring import Request, Scores
from marl_pipeline.pipeline.inputs import IntervalEvalInput, ScoredVariant
from marl_pipeline.policies.card import read_card


@dataclass
class Run:
    """What is not known yet is empty."""

    variant: str
    seed: int
    folder: RunFolder
    checkpoints: list[int]
    warm_start: bool
    identities: dict[int, str] | None = None  # None: its cards tell
    curve: dict[int, Summary] = field(default_factory=dict)
    chosen: dict[str, Any] = field(default_factory=dict)  # its entry in selection.json

    def request(self, variant: ScoredVariant, checkpoint: int | None, condition: Condition, what: str) -> Request:
        labels = {"variant": self.variant, "run_seed": self.seed, "checkpoint": checkpoint}
        policy, identity = None if checkpoint is None else self.folder.policy(checkpoint), None
        if policy and checkpoint is not None:
            identity = read_card(policy).identity if self.identities is None else self.identities.get(checkpoint)
        name = f"{self.variant} seed {self.seed}{what}"
        return Request(name, labels, condition, variant.policy_encoder, policy, identity)


def runs_in_results(study: Study, given: IntervalEvalInput) -> list[Run]:
    """Apart from those that `train.allow_failed` let fail."""
    runs = {}
    for name, seed in ((name, seed) for name, variant in given.variants.items() for seed in variant.seeds):
        if not (folder := study.run(name, seed)).failure.is_file():
            summary = read_json(folder.summary)
            runs[name, seed] = Run(name, seed, folder, summary["checkpoints"], bool(summary["plan"]["start_from"]))
    if given.stage == "select":
        for run, rows in read_table(study.output("interval-eval") / "curves.csv").groupby(["variant", "run_seed"]):
            curve = rows.set_index("checkpoint").loc[:, "episodes":].to_dict("index")
            runs[run].curve = {checkpoint: known(summary) for checkpoint, summary in curve.items()}
    if given.stage == "test":
        for name, record in read_json(study.selection).items():
            for chosen in record["runs"]:
                if (name, chosen["run_seed"]) not in runs:
                    raise PipelineError(
                        f"results/ is stale: its settings have no {name} seed {chosen['run_seed']}. Run the pipeline."
                    )
                runs[name, chosen["run_seed"]].chosen = chosen
    return list(runs.values())


def run_with_progress(runner: Runner, stage: str, jobs: list[Job], doing: str) -> Failures:
    if not console.is_terminal:
        return runner.run(stage, jobs)
    with Progress(console=console, transient=True) as bar:
        task = bar.add_task(f"  {doing}", total=len({job.key for job in jobs if not runner.store.has(job)}))
        return runner.run(stage, jobs, lambda ended: bar.update(task, completed=len(ended)))


def intact_scores(runner: Runner, stage: str, requests: list[Request]) -> Scores:
    """Discarding a damaged block changes which jobs the requests need."""
    while runner.discard_damaged((scores := Scores(runner.store, stage, requests)).jobs):
        pass
    return scores


def compute_scores(runner: Runner, stage: str, requests: list[Request], heading: str) -> Scores:
    scores = intact_scores(runner, stage, requests)
    missing, total = (
        {job.key for job in scores.jobs if not runner.store.has(job)},
        len({job.key for job in scores.jobs}),
    )
    say(
        f"{stage}: {heading}" + f"; {total - len(missing):,} of {total:,} jobs cached" * (len(missing) < total),
        style="bold",
    )
    failures = run_with_progress(runner, stage, scores.jobs, "scoring")
    for job in (job for job in scores.jobs if job.key in failures):
        others = f" {len(failures) - 1:,} more failed." * (len(failures) > 1)
        raise PipelineError(
            f"Could not score {job.name}: {failures[job.key].message}{others} "
            f"Finished jobs are kept. See {runner.write_error(job)}"
        )
    return scores
