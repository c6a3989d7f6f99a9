"""What one section of a recipe asks of another: the learner of the task, the pool of its instances, and so on."""

from marl_pipeline.config.params import Recipe
from marl_pipeline.config.problems import BadSettings, Problem, nearest, one_of
from marl_pipeline.core import plugins
from marl_pipeline.core.interfaces import Spaces
from marl_pipeline.core.limits import Limit, Limits
from marl_pipeline.core.metrics import Metrics, among
from marl_pipeline.evaluation.cast import Groups, members_of
from marl_pipeline.learners.settings import LEARNERS, LearnerSettings
from marl_pipeline.policies.settings import CNN
from marl_pipeline.tasks.settings import TaskSettings, metric_names, metrics_of
from marl_pipeline.training.settings import Instance, PoolSettings


def check_pairings(recipe: Recipe, groups: Groups, of_roles: Metrics) -> None:
    """`groups` are those that learn."""
    learner, task = recipe.learner, recipe.task
    members = members_of(groups, task.listed_agents()) or {"the one policy": [*task.listed_agents()]}
    for name, agents in members.items():
        if len({agent.spaces.action_kind for agent in agents}) > 1:
            reason = f"{name} would have agents with discrete actions and others with continuous ones. Part them."
            raise BadSettings(Problem(("learner", "groups"), reason))
    if groups and learner.mixes_agents and all(len({one.seat for one in own}) == 1 for own in members.values()):
        reason = f"{learner.name} mixes the agents of a group, and each has only one. Use shared, or madqn."
        raise BadSettings(Problem(("learner", "groups"), reason))
    every = [task.spaces_of_group(agents)[0] for agents in members.values()] if groups else [task.spaces()]
    for spaces in every:
        _check_learner(learner.of_group(spaces) if any(one.images for one in every) else learner, spaces)
    if getattr(learner, "imitation_weight", 0) and not recipe.train.pool:
        raise BadSettings(Problem(("learner", "imitation_weight"), "needs train.pool, whose records it imitates."))
    metrics = ["return", "length", *(metric.name for metric in of_roles), *metric_names(task)]
    if recipe.select.metric not in metrics:
        hint = " A key of the environment's info must be listed in task.metrics." if hasattr(task, "metrics") else ""
        raise BadSettings(Problem(("select", "metric"), one_of(recipe.select.metric, metrics) + hint))
    for name in set(recipe.test.drivers) & set(task.scripted_drivers()):
        raise BadSettings(Problem(("test", "drivers", name), "is the name of a scripted driver. Choose another."))


def _check_learner(learner: LearnerSettings, spaces: Spaces) -> None:
    memory = learner.memory
    if spaces.action_kind not in learner.outputs:
        able = [name for name, reference in LEARNERS.items() if spaces.action_kind in plugins.load(reference).outputs]
        reason = f"{learner.name} cannot learn this task's {spaces.action_kind} actions. These can: {', '.join(able)}."
        raise BadSettings(Problem(("learner", "name"), reason))
    if memory and memory.name not in learner.memories:
        able = [name for name, reference in LEARNERS.items() if memory.name in plugins.load(reference).memories]
        other = f" Or use {learner.memories[0]}." if learner.memories else ""
        reason = f"{learner.name} cannot train a {memory.name}. These can: {', '.join(able)}.{other}"
        raise BadSettings(Problem(("learner", "memory"), reason))
    imitates = getattr(learner, "imitation_weight", 0)
    if imitates and learner.recurrence():
        reason = "cannot go with a gru, since records are imitated one decision at a time. Use memory: stack."
        raise BadSettings(Problem(("learner", "imitation_weight"), reason))
    if not learner.encoder.fits(spaces):
        need = "an image that all its agents see alike" if learner.encoder == CNN else "a row for each vehicle"
        reason = f"{learner.encoder.name} needs {need}, which this task lacks. Use flat."
        raise BadSettings(Problem(("learner", "encoder"), reason))
    if plugins.is_reference(learner.encoder.name):
        from marl_pipeline.learners.trial import encoder_fault  # loads torch

        if fault := encoder_fault(learner.encoder, spaces, learner.width):
            raise BadSettings(Problem(("learner", "encoder"), f"{learner.encoder.name} {fault}."))
    if memory and plugins.is_reference(learner.name):
        from marl_pipeline.learners.trial import fails_only_with_memory  # loads torch

        if fault := fails_only_with_memory(learner, spaces):
            raise BadSettings(Problem(("learner", "memory"), f"{learner.name} cannot train a {memory.name}: {fault}."))


def limitable(task: TaskSettings) -> list[str]:
    ratios = (metric.name for metric in task.declared_metrics() if metric.per)
    return [*dict.fromkeys(["return", "length", *metric_names(task), *ratios])]


def check_limits(limits: Limits, task: TaskSettings, of_roles: Metrics = ()) -> None:
    known = [*limitable(task), *(metric.name for metric in of_roles)]
    for name, limit in limits.items():
        metric = among((*of_roles, *metrics_of(task)), name)
        if name not in known:
            raise BadSettings(Problem((name,), one_of(name, known)))
        if not isinstance(limit, Limit) and not metric.better:
            raise BadSettings(
                Problem((name,), f"has no better end, so write {{max: {limit:g}}} or {{min: {limit:g}}}.")
            )
        for end in (limit.min or 0, limit.max or 0) if isinstance(limit, Limit) else (limit,):
            if metric.is_rate and not 0 <= end <= 1:
                raise BadSettings(Problem((name,), f"is a share, so {end:g}% is {end / 100:g}."))


def pool_instances(task: TaskSettings, pool: PoolSettings) -> list[Instance]:
    names = task.instance_names()
    if names is None and pool.instances is None:
        raise BadSettings(Problem(("instances",), "is needed: this task has no list of its own, so say how many."))
    if names is not None and (pool.instances or 1) > len(names):
        raise BadSettings(Problem(("instances",), f"this task has only {len(names)}."))
    names = (names or [f"scene-{scene}" for scene in range(pool.instances or 0)])[: pool.instances]
    if len({name.casefold() for name in names}) < len(names):
        raise BadSettings(Problem((), "two of the task's instances have the same name."))
    for name in sorted(set(pool.quotas) - set(names)):
        raise BadSettings(Problem(("quotas", name), f"is not in the pool. Did you mean {nearest(name, names)}?"))
    quotas = [pool.quotas.get(name, pool.quota) for name in names]
    if not any(quotas):
        raise BadSettings(Problem(("quotas",), "leave no instance."))
    return [Instance(name=names[scene], scene=scene, quota=quota) for scene, quota in enumerate(quotas) if quota]
