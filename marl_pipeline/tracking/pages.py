"""The descriptions on MLflow's pages, in Markdown: what a model scores, how to load it, and how to pick one."""

from typing import Any
from urllib.parse import quote

from marl_pipeline.core.wording import listed, markdown_text
from marl_pipeline.evaluation.summary import in_words
from marl_pipeline.policies.scoring import Scoring


def of_experiment(experiment_id: str, key: str, ascending: bool) -> str:
    order = quote(f"metrics.`{key}`", safe="")
    address = f"#/experiments/{experiment_id}/runs?orderByKey={order}&orderByAsc={str(ascending).lower()}"
    return f"To pick a model, [sort the runs by {key}]({address}). The pipeline's own choice has the tag `pick`."


def of_run(experiment_id: str, model_id: str, scoring: Scoring, standing: str) -> str:
    """The page shows only the first lines."""
    link = f"[Open its model](#/experiments/{experiment_id}/models/{model_id})"
    return (
        f"{link}: `{scoring.pin}`, with {in_words(scoring.validation)} ({markdown_text(scoring.task)}).\n\n{standing}"
    )


def of_variant(experiment_id: str, pick_id: str, seed: int) -> str:
    return (
        "The test metrics here are the mean of the seeds. Artifacts has the report, its figures and `params.yaml`.\n\n"
        f"The pipeline's pick is [seed {seed}](#/experiments/{experiment_id}/runs/{pick_id})."
    )


def of_model(address: str, stated: dict[str, Any], scoring: Scoring, inputs: dict[str, list[int]]) -> str:
    paragraphs = [f"It holds {listed(stated['holds'])}, and takes {stated['actions']} actions."]
    if stated["validation"]:
        paragraphs[0] += f" It has {in_words(stated['validation'])} ({markdown_text(stated['task'])})."
    if stated["supervisor_left_out"]:
        paragraphs.append(
            f"It was selected under the supervisor {markdown_text(scoring.supervisor)}, which needs the simulator and "
            f"is left out. Under that, as in `marl_pipeline.load_policy(...).env()`, it has "
            f"{in_words(scoring.validation)}."
        )
    return "\n\n".join([*paragraphs, _loading(address, inputs)])


def of_registered_model(name: str) -> str:
    return (
        "The pipeline moves the alias `candidate` to its pick. Give `champion` to the version that you choose. "
        "Each version's page has its score, and says what it takes.\n\n"
        f'```python\nmodel = mlflow.pyfunc.load_model("models:/{name}@candidate")\n```'
    )


def _loading(address: str, inputs: dict[str, list[int]]) -> str:
    given = ", ".join(f'"{name}": {name}' for name in inputs)
    result = "answer" if "memory" in inputs else "actions"
    sizes = listed(
        [f"`{name}` ({f'{shape[-1]} columns' if shape[1:] else 'a name'})" for name, shape in inputs.items()]
    )
    memory = " `memory` is zeros for a new agent, and after that the one in the answer." if "memory" in inputs else ""
    return (
        f'```python\nmodel = mlflow.pyfunc.load_model("{address}")\n{result} = model.predict({{{given}}})\n```\n\n'
        f"Each input has an entry for each agent: {sizes}.{memory} To score it: `marl-pipeline evaluate {address}`"
    )
