"""`check`: validates the settings, and says what they would run."""

from pathlib import Path

from marl_pipeline.config.experiment import load_experiment
from marl_pipeline.console import plural, say
from marl_pipeline.overrides import Overrides


def check_settings(path: Path | None, overrides: Overrides) -> None:
    variants = load_experiment(path, overrides).variants
    runs = sum(len(variant.plans) for variant in variants.values())
    say(f"{path or 'The defaults'}: valid. {plural(len(variants), 'variant')}, {plural(runs, 'run')}.", style="bold")
    for name, variant in variants.items():
        recipe, tests = variant.recipe, variant.test_conditions
        say(f"  {name}: {recipe.learner.name} on {recipe.task.describe()}")
        say(f"    train {plural(recipe.train.episodes, 'episode')}, seeds {', '.join(map(str, recipe.train.seeds))}")
        say(f"    test {', '.join(f'{test.name} ({test.episodes:,})' for test in tests)}")
