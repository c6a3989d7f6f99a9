"""`replay`: one test episode as a video, or as a table of every vehicle."""

from pathlib import Path

from marl_pipeline.commands.loaded_policy import LoadedPolicy
from marl_pipeline.core.console import say
from marl_pipeline.core.errors import PipelineError
from marl_pipeline.core.tables import write_table
from marl_pipeline.core.wording import amount, listed, plural
from marl_pipeline.evaluation.rollout import evaluate
from marl_pipeline.report.drawing import Drawing
from marl_pipeline.report.videos import VIDEO_SUFFIXES, write_video


def replay_policy(
    policy: LoadedPolicy, path: Path | None, worst: bool = False, attention: bool = False, trace: Path | None = None
) -> None:
    """Draws the first of the policy's scenes, or the worst. With a trace, there is a video only if it has a path."""
    condition, task = policy.condition, policy.condition.task
    if path and path.suffix.lower() not in VIDEO_SUFFIXES:
        raise PipelineError(f"--out must end in {' or '.join(VIDEO_SUFFIXES)}, not {path.name}.")
    if trace and trace.suffix.lower() != ".csv":
        raise PipelineError(f"--trace must end in .csv, not {trace.name}.")
    if attention and trace and not path:
        raise PipelineError("--attention is drawn in the video, so beside --trace it needs --out.")
    scene, drawing = condition.scenes[0], Drawing.of(task)
    if worst and drawing.can_replay:
        say(f"Looking for the lowest return in {plural(condition.episodes, f'{condition.split} scene')}")
        scene = int(evaluate(policy.actor, condition).set_index("scene")["return"].idxmin())
    path = path or (None if trace else Path(f"replay-{scene}.mp4"))
    replay = drawing.replay(policy.actor, condition, scene, attention)
    title = f"{policy.description} on {condition.split} scene {scene} ({condition.caption()})"
    if trace:
        write_table(trace, replay.trace())
    if path:
        write_video(replay, title, path)
    say(title, style="bold")
    outcome = f"{amount(replay.row['return'], 2)} in {plural(replay.row['length'], 'decision')}"
    outcome = ", ".join(filter(None, [outcome, replay.ending()]))
    say(f"Return {outcome}. Wrote {listed([str(one) for one in (path, trace) if one])}")
