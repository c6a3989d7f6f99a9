"""`replay`: one test episode as a video."""

from pathlib import Path

from marl_pipeline.commands.subject import Subject
from marl_pipeline.console import say
from marl_pipeline.errors import PipelineError
from marl_pipeline.evaluation.rollout import evaluate
from marl_pipeline.report.replays import VIDEO_SUFFIXES, can_record, record, write_video
from marl_pipeline.wording import amount, plural


def replay_subject(subject: Subject, path: Path | None) -> None:
    """Draws the worst of the subject's scenes."""
    condition, task = subject.condition, subject.condition.task
    if path and path.suffix.lower() not in VIDEO_SUFFIXES:
        raise PipelineError(f"--out must end in {' or '.join(VIDEO_SUFFIXES)}, not {path.name}.")
    scene = condition.scenes[0]
    if condition.episodes > 1 and can_record(condition):
        say(f"Looking for the lowest return in {plural(condition.episodes, 'test scene')}")
        scene = int(evaluate(subject.actor, condition).set_index("scene")["return"].idxmin())
    path = path or Path(f"replay-{scene}.mp4")
    recording, row = record(subject.actor, condition, scene)
    title = f"{subject.description} on test scene {scene} ({task.describe()})"
    write_video(recording, title, path)
    ending = f"{row['crash']} on {row['crash_lane']}" if row["crashed"] else "no crash"
    overrides = f", {plural(row['overrides'], 'override')}" if row["supervisor_horizon"] else ""
    say(title, style="bold")
    say(f"Return {amount(row['return'], 2)} in {plural(row['length'], 'decision')}, {ending}{overrides}. Wrote {path}")
