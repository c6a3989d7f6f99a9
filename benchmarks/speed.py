"""Speeds on one core. The meters take turns, so that all of them meet the same moods of a shared machine."""

import statistics
from typing import Any

from benchmarks.versions import NOW, Version, heading, row

Request = tuple[Any, ...]  # a meter of meters.py, and its arguments
Rates = dict[str, list[float]]  # of each round
POLICY = "best-hard"
OUTSIDE = [
    ("CartPole-v1", 8, 256, "5"),
    ("CartPole-v1", 64, 32, "5"),
    ("highway_env:highway-fast-v0", 4, 16, "1"),
]  # its name, environments, steps of each, target


def in_turns(baseline: Version, rounds: int, requests: dict[str, Request], **only_now: Request) -> tuple[Rates, Rates]:
    now: Rates = {}
    then: Rates = {}
    with NOW.meters() as ours, baseline.meters() as theirs:
        for _ in range(rounds):
            for name, request in (requests | only_now).items():
                now.setdefault(name, []).append(ours(*request))
                if name in requests:
                    then.setdefault(name, []).append(theirs(*request))
    return now, then


def ratio(rates: Rates, name: str, under: str) -> float:
    return statistics.median(one / other for one, other in zip(rates[name], rates[under], strict=True))


def simulation(baseline: Version) -> None:
    requests: dict[str, Request] = {
        "twin": ("stepping", "random", {}),
        "reference": ("stepping", "random", {"backend": "highway_env"}),
        "scoring": ("scoring", "merge_now", 10_000),
        "off": ("stepping", POLICY, {}),
        **{one: ("stepping", POLICY, {"supervisor": one, "supervisor_horizon": 8}) for one in ("joint", "priority")},
    }
    stopping = {"target_speeds": [0, 5, 10, 15, 20, 25, 30], "tracker": True}
    faults = {"sensing": {"position_noise": 2, "speed_noise": 1, "dropout": 0.1, "delay": 0.4}}
    only_now: dict[str, Request] = {
        f"{name}{how}": ("stepping", POLICY, stopping | sensing | supervisor)
        for name, sensing in (("exact", {}), ("faulty", faults))
        for how, supervisor in (("", {}), (" envelope", {"supervisor": "envelope"}))
    }
    both = in_turns(baseline, 15, requests, **only_now)
    heading("On hard", baseline)
    now, then = (statistics.median(rates["twin"]) for rates in both)
    row("Twin, steps/s", now, then)
    for what, name, under, target in [
        ("Twin over highway-env", "twin", "reference", "1,500"),
        ("The same through `evaluate`: merge_now on 50,000 test scenes", "scoring", "reference", "1,000"),
        ("With `joint`, as a share of the speed without", "joint", "off", "0.3"),
        ("With `priority`, likewise", "priority", "off", ""),
    ]:
        row(what, ratio(both[0], name, under), ratio(both[1], name, under), target)
    for name in only_now:
        print(f"{name + ', as a share of the plain speed':62} {ratio(both[0], name, 'off'):9.2f}")


def messages(_: Version) -> None:
    """On the motorway, with faulty sensors, the tracker and the envelope."""
    faults = {"position_noise": 1, "speed_noise": 0.5, "dropout": 0.1, "delay": 0.2}
    kinds: dict[str, Any] = {"none": None, "messages": {"loss": 0.2}, "with detections": {"loss": 0.2, "detections": 4}}
    with NOW.meters() as meter:
        for share in (0.2, 0.5, 1):
            task = {"scenario": "motorway", "duration": 6, "inflow.cav_share": share, "sensing": faults}
            task |= {"tracker": True, "supervisor": "envelope"}
            rates: Rates = {name: [] for name in kinds}
            for _round in range(5):
                for name, given in kinds.items():
                    rates[name].append(meter("stepping", "idle", task | {"messages": given}))
            shares = (f"{name} {ratio(rates, name, 'none'):.2f}" for name in list(kinds)[1:])
            print(f"{share:.0%} CAVs, as a share of the speed with no messages (target 0.7): {', '.join(shares)}")


def traffic(_: Version) -> None:
    """Half are CAVs, on roads that hold them at one density. All idle, so that the episodes are alike."""
    sizes = {8: (1, 220), 15: (1, 460), 30: (2, 580), 60: (4, 700)}  # vehicles: through lanes, approach
    tasks: dict[str, dict[str, Any]] = {
        f"{count} vehicles": {
            "through_lanes": lanes,
            "road.approach": approach,
            "cavs": count // 2,
            "hdvs": count - count // 2,
        }
        for count, (lanes, approach) in sizes.items()
    }
    tasks["About 60 in flow"] = {"through_lanes": 4, "road.approach": 450, "inflow": {"main": 1700, "ramp": 500}}
    print(f"\n{'':18}{'twin, steps/s':>14}{'us a vehicle':>13}{'highway-env':>12}{'ratio':>7}")
    with NOW.meters() as meter:
        for name, task in tasks.items():
            task |= {"duration": 4}
            rates: Rates = {"twin": [], "reference": []}
            for _round in range(3):
                rates["twin"].append(meter("stepping", "idle", task))
                rates["reference"].append(meter("stepping", "idle", task | {"backend": "highway_env"}))
            twin, reference = map(statistics.median, rates.values())
            each = 1e6 / twin / int(next(word for word in name.split() if word.isdigit()))
            print(f"{name:18}{twin:14,.0f}{each:13.2f}{reference:12.1f}{ratio(rates, 'twin', 'reference'):7,.0f}")
        sumo = statistics.median(meter("stepping", POLICY, {"backend": "sumo"}) for _round in range(3))
        print(f"SUMO on hard under {POLICY}: {sumo:,.0f} steps/s")


def training(baseline: Version) -> None:
    files = {"params.yaml": "ratio 1.8", "examples/fast.yaml": ""}
    now, then = in_turns(baseline, 15, {str(file): ("training", file, {}, 8) for file in files})
    heading("Training on hard, steps/s", baseline)
    for file, target in files.items():
        ours, theirs = (statistics.median(one[str(file)]) for one in (now, then))
        row(file, ours, theirs, target)


def networks(_: Version) -> None:
    """Each beside the shipped params.yaml with the flat encoder."""
    learners: dict[str, dict[str, Any]] = {
        "plain": {"encoder": "flat"},
        "attention": {"encoder": "attention"},
        "attention, gru": {"memory": "gru"},
        "attention, stack": {"memory": "stack"},
        "plain, in torch": {"encoder": "flat", "fused": False},
        "attention, torch": {"fused": False},
        **{name: {"name": name} for name in ("madqn", "vdn", "qmix")},
    }
    rates: Rates = {name: [] for name in learners}
    with NOW.meters() as meter:
        for _round in range(9):
            for name, learner in learners.items():
                rates[name].append(
                    meter("training", "params.yaml", {"learner": learner}, 48 if "name" in learner else 3)
                )
    print(f"\n{'Training on hard':18}{'steps/s':>9}{'share of plain':>16}")
    for name, found in rates.items():
        print(f"{name:18}{statistics.median(found):9,.0f}{ratio(rates, name, 'plain'):16.2f}")


def outside(baseline: Version) -> None:
    heading("MAPPO's steps/s over Stable-Baselines3's PPO's", baseline)
    for name, scenes, steps, target in OUTSIDE:
        batch = name, scenes, steps
        requests: dict[str, Request] = {"ours": ("our_ppo", *batch), "theirs": ("their_ppo", *batch)}
        now, then = in_turns(baseline, 7, requests)
        row(f"{name}, {scenes} at once", ratio(now, "ours", "theirs"), ratio(then, "ours", "theirs"), target)
