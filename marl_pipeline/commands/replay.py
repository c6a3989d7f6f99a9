"""`replay`: one test episode as a video."""

from pathlib import Path

from marl_pipeline.commands.subject import Subject
from marl_pipeline.console import plural, say
from marl_pipeline.errors import PipelineError
from marl_pipeline.report.replays import VIDEO_SUFFIXES, record, write_video


def replay_subject(subject: Subject, path: Path) -> None:
    if path.suffix.lower() not in VIDEO_SUFFIXES:
        raise PipelineError(f"--out must end in {' or '.join(VIDEO_SUFFIXES)}, not {path.name}.")
    scene, task = subject.condition.scenes[0], subject.condition.task
    recording, row = record(subject.actor, subject.condition, scene)
    title = f"{subject.description} on test scene {scene} ({task.describe()})"
    write_video(recording, title, path)
    ending = f"{row['crash']} on {row['crash_lane']}" if row["crashed"] else "no crash"
    overrides = f", {plural(row['overrides'], 'override')}" if row["supervisor_horizon"] else ""
    say(title, style="bold")
    say(f"Return {row['return']:.2f} in {plural(row['length'], 'decision')}, {ending}{overrides}. Wrote {path}")
