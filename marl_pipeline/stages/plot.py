"""Draws the report and writes the exports, from the result files. It makes no score."""

import torch

from marl_pipeline.console import say
from marl_pipeline.files import replacing_folder
from marl_pipeline.report import exports
from marl_pipeline.report.marl_eval import write_marl_eval
from marl_pipeline.report.page import write_report
from marl_pipeline.report.results import Results
from marl_pipeline.stages.inputs import PlotInput
from marl_pipeline.study import Study


def run(study: Study) -> None:
    given = PlotInput.read(study)
    say("plot: the report, figures and exports", style="bold")
    torch.set_num_threads(1)  # as in the test, so that replayed episodes are the ones that were scored
    results = Results(study, given.experiment, given.recipes, given.headline_conditions)
    with replacing_folder(study.output("plot")) as draft:
        warnings = write_report(results, given.plot, given.versions, draft)
        for warning in (*warnings, *write_marl_eval(results, draft / "marl_eval.json")):
            say(warning, style="yellow")
        exports.write_arrays(results, given.plot.scenes, draft / "arrays")
        if given.plot.tensorboard:
            exports.write_tensorboard(results, draft / "tensorboard")
    say(f"  {(study.output('plot') / 'report.html').relative_to(study.folder)}")
