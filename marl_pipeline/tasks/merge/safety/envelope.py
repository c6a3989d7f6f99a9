"""A safety envelope in the spirit of Responsibility-Sensitive Safety (Shalev-Shwartz et al. 2017).

Each CAV decides alone, from its own state and its tracker. An action stands if, after it, the CAV can still stop behind
where anyone in its way could stop, and if a lane change leaves the new follower the same room.
"""

import math
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from marl_pipeline.tasks.merge.backends.twin.control import (
    LATERAL_GAIN,
    SPEED_GAIN,
    STEEPEST_REACH,
    apply_action,
    hold_speed,
    set_speed_index,
    way_across,
)
from marl_pipeline.tasks.merge.backends.twin.order import seat_of
from marl_pipeline.tasks.merge.compiler import compiled, compiled_apart, kernel
from marl_pipeline.tasks.merge.road import LANE_WIDTH, MERGE_END, road_layout
from marl_pipeline.tasks.merge.sensing.observation import is_legal
from marl_pipeline.tasks.merge.sensing.tracker import next_centre
from marl_pipeline.tasks.merge.settings.task import MergeTask
from marl_pipeline.tasks.merge.state import (
    BRAKE,
    CAR,
    CAR_LENGTH,
    CAR_WIDTH,
    FASTER,
    IDLE,
    LEFT,
    MAX_SPEED,
    OBSTACLE_LENGTH,
    SLOWER,
    Car,
    Cars,
    Lane,
    Lanes,
    Scenes,
)
from marl_pipeline.tasks.merge.supervision import Corrector, SupervisorSettings

if TYPE_CHECKING:
    from marl_pipeline.tasks.merge.simulation.batch import MergeBatch

SPEED_GRID = 0.05  # m/s, of the table of stopping distances
SIDE_CLEARANCE = CAR_WIDTH + 0.5  # m between centres, across the road
CRAWL, CRAWLER_SWING = 3.0, 0.9  # m/s, m; a car this slow may stand at any angle, and so reach that much further
CREEP_TIME = 3.0  # s; one that creeps sideways is taken to go on for that long
BACKING, BACKING_SPEED = 4.0, 0.6  # m that a crawler may back up, and m/s from which it is taken to
DRIFT = 0.25  # m/s across the road, from which a vehicle is taken to be changing lanes
PULL_OUT = 8.0  # m kept before the lane's end, to steer round it from a standstill
BLIND_JOINT = 25.0  # m before the merging lane, from which its vehicles may cut in without having seen a CAV
ENTRY = 3.0  # m that a CAV drives after it turns, before it is in the next lane
CLOSING, CLOSING_ON_A_CUT_IN = 0.7, 1.5  # m/s toward a leader, from which it may be braking hard
PASSING = 6.0  # m/s; where lane changes take seconds, one that is so much faster or slower is gone before they meet
UNDER_WAY = 0.5  # m across the road
BRAKING_LAG = 0.2  # s
ALTERNATIVES = LEFT, IDLE, FASTER  # in the order in which they are tried; if none is safe, it brakes
UNSAFE, EXPOSED, SAFE = range(3)  # exposed: it can stop for all ahead, but one behind may not


class Bounds(NamedTuple):
    braking: float
    follower_braking: float
    follower_response: float
    follower_acceleration: float
    margin: float
    deviations: float
    frames: int  # in a decision
    dt: float  # s in a frame
    ramp_y: float
    merge_start: float
    erratic: bool  # whether the humans are the published ones, who are blind at joints and may back up
    paced: bool  # whether any vehicle's lane changes take seconds


class Envelope:
    def __init__(self, settings: SupervisorSettings, task: MergeTask) -> None:
        layout, timing = road_layout(task), (task.frames_per_decision, 1 / task.simulation_frequency)
        road = layout.obstacle_y, layout.merge_start, not task.humans.is_motorway, task.has_paced_vehicles
        stated = (float(getattr(settings, name)) for name in Bounds._fields[:6])
        self._bounds = Bounds(*stated, *timing, *road)  # type: ignore[arg-type, call-arg]
        hardest = task.emergency_braking or -layout.lanes["lowest_acceleration"][0]  # a follower may be a CAV too
        self._bounds = self._bounds._replace(follower_braking=min(self._bounds.follower_braking, float(hardest)))
        self._lanes, self._scratch = layout.lanes, np.zeros(1, CAR)
        self._stops = np.zeros(int(MAX_SPEED / SPEED_GRID) + 2)
        _fill_stops(self._scratch, self._lanes, self._bounds, self._stops)

    def correct(self, cars: Cars, scenes: Scenes, tracks: Cars, counts: np.ndarray, actions: np.ndarray) -> None:
        _correct(cars, scenes, tracks, counts, self._lanes, self._bounds, self._stops, self._scratch, actions)


def guarding(settings: SupervisorSettings, env: "MergeBatch") -> Corrector:
    return partial(Envelope(settings, env.task).correct, env.cars, env.scenes, env.tracker.tracks, env.tracker.counts)


@compiled
def _most_throttle(lane: Lane) -> float:
    """Under a jerk limit a CAV goes on accelerating for a while. The envelope is not told how hard, and takes this."""
    return min(lane.highest_acceleration, 1.5 * SPEED_GAIN * lane.speed_step)


@kernel
def _fill_stops(scratch: Cars, lanes: Lanes, bounds: Bounds, stops: np.ndarray) -> None:
    """For each speed, the furthest that a CAV's stopping point gets while it brakes as hard as it can.

    That point is where it would stop at the leader's braking. So a CAV that keeps it behind the leader's never touches
    the leader on the way, even where it brakes harder. One that cannot stop is counted until its lowest speed.
    """
    car, lane, furthest = scratch[0], lanes[0], 0.0
    car.emergency = lane.emergency_braking > 0
    for place in range(len(stops)):
        car.x, car.speed, car.throttle = 0.0, place * SPEED_GRID, _most_throttle(lane)
        for _ in range(100_000):
            set_speed_index(car, lane, -1)
            for _ in range(bounds.frames):
                furthest = max(furthest, car.x + car.speed**2 / (2 * bounds.braking))
                hold_speed(car, lane, bounds.dt)
                car.x, car.speed = car.x + car.speed * bounds.dt, car.speed + car.acceleration * bounds.dt
            if car.speed <= lane.lowest_speed + SPEED_GRID:
                break
        stops[place] = furthest


@compiled
def _overhang(track: Car) -> float:
    return (track.length - CAR_LENGTH) / 2


@compiled
def _way_to_clear(offset: float, speed: float, pace: float) -> float:
    """Metres until a CAV that is this far from its target lane is clear of the lane that it leaves."""
    clear = LANE_WIDTH - SIDE_CLEARANCE
    if offset <= clear:
        return 0.0
    if pace:
        return way_across(offset - clear, speed, pace)
    return max(speed * (0.25 + math.log(offset / clear) / LATERAL_GAIN), 2 + 1.5 * (offset - clear))


@compiled
def _sideways(track: Car, car: Car, bounds: Bounds) -> tuple[float, float]:
    """Between which y it may be in the CAV's way, now or as it changes lanes. The ramp counts as straight."""
    y = heading_for = min(track.y_now, bounds.ramp_y)
    on_ramp = y > bounds.ramp_y - 0.5
    if abs(track.vy) > DRIFT and (track.x_now > bounds.merge_start or not on_ramp):
        heading_for = next_centre(y, track.vy)
    unseen = car.x < min(bounds.merge_start, track.x_now) - CAR_LENGTH
    if bounds.erratic and unseen and on_ramp and abs(track.x_now - bounds.merge_start) < BLIND_JOINT:
        heading_for = bounds.ramp_y - LANE_WIDTH
    reach = SIDE_CLEARANCE + bounds.deviations * math.sqrt(track.var_y) + (track.width - CAR_WIDTH) / 2
    if bounds.paced and track.vx < 2 * CRAWL and abs(y - LANE_WIDTH * round(y / LANE_WIDTH)) > 0.3:
        reach += STEEPEST_REACH / 2  # it stands at an angle
    return min(y, heading_for) - reach, max(y, heading_for) + reach


@compiled
def _may_swing_into(track: Car, y: float, bounds: Bounds) -> bool:
    """A stalled HDV can back up and turn, so that its corner reaches into the next lane."""
    if not bounds.erratic or track.vx >= CRAWL or (track.x_now < bounds.merge_start and track.y_now > bounds.ramp_y):
        return False
    distance, nearing = abs(track.y_now - y), track.drift * math.copysign(1, y - track.y_now)
    backs_up = track.vx + bounds.deviations * math.sqrt(track.var_v) < -BACKING_SPEED and distance < LANE_WIDTH + 0.1
    return backs_up or distance - max(nearing, 0.0) * (track.age + CREEP_TIME) < SIDE_CLEARANCE + CRAWLER_SWING


@compiled
def _stopping(stops: np.ndarray, speed: float) -> float:
    return stops[min(max(math.ceil(speed / SPEED_GRID), 0), len(stops) - 1)]


@compiled
def _stop_of_leader(track: Car, bounds: Bounds) -> float:
    """The least x at which it can stop, counted from its last detection, so that delay and loss are allowed for."""
    speed = track.vx - bounds.deviations * math.sqrt(track.var_v)
    stop = track.x - bounds.deviations * math.sqrt(track.var_x) + speed * abs(speed) / (2 * bounds.braking)
    return stop - _overhang(track)


@compiled
def _stop_of_follower(track: Car, response: float, bounds: Bounds) -> float:
    time, speed = track.age + response, max(track.vx + bounds.deviations * math.sqrt(track.var_v), 0.0)
    gained = bounds.follower_acceleration * time
    way = (speed + gained / 2) * time + (speed + gained) ** 2 / (2 * bounds.follower_braking)
    return track.x + bounds.deviations * math.sqrt(track.var_x) + way + _overhang(track)


@compiled
def _is_run_into(track: Car, x: float, speed: float, lanes: Lanes, bounds: Bounds) -> bool:
    """Whether a follower could not slow to this speed in time. One behind a joint of the road sees nothing past it."""
    closing, time = track.vx - speed, bounds.follower_response
    if closing <= 0:
        return False
    for index in range(len(lanes) if bounds.erratic else 0):
        joint = lanes[index].start
        if track.x_now < joint < x + speed - CAR_LENGTH and (
            joint >= bounds.merge_start or track.y_now > bounds.ramp_y
        ):
            time = max(time, (joint - track.x_now) / track.vx)
    gap = x - track.x_now - _overhang(track)
    return gap < CAR_LENGTH + bounds.margin + closing * (time + closing / (2 * bounds.follower_braking))


@compiled
def _meets_the_end(car: Car, target: Lane, stop: float, cleared: float, bounds: Bounds) -> bool:
    """`stop` is where it can stop, and `cleared` where it has stopped or left its lane."""
    end = MERGE_END + (CAR_LENGTH - OBSTACLE_LENGTH) / 2
    if target.ramp:
        return stop + (2 * PULL_OUT if car.pace else PULL_OUT) > end
    return car.y > bounds.ramp_y - SIDE_CLEARANCE and cleared > end > car.x


@compiled_apart
def _judge(
    car: Car, action: int, tracks: Cars, lanes: Lanes, bounds: Bounds, stops: np.ndarray, delay: float, after: Car
) -> int:
    after.x, after.y, after.speed, after.target_speed = car.x, car.y, car.speed, car.target_speed
    after.lane, after.target_lane, after.pace = car.lane, car.target_lane, car.pace
    after.throttle = _most_throttle(lanes[car.lane])
    apply_action(after, lanes, action)
    for _ in range(bounds.frames):
        hold_speed(after, lanes[car.lane], bounds.dt)
        after.x, after.speed = after.x + after.speed * bounds.dt, after.speed + after.acceleration * bounds.dt
    target, room = lanes[after.target_lane], CAR_LENGTH + bounds.margin
    y, goal = min(car.y, bounds.ramp_y), LANE_WIDTH * target.track
    # A slow CAV takes long to enter the next lane, and can still wait outside it.
    turns = target.track != lanes[car.target_lane].track or (car.speed < 2 * CRAWL and abs(y - goal) > SIDE_CLEARANCE)
    stop = after.x + _stopping(stops, after.speed) + room
    cleared = min(stop, car.x + _way_to_clear(abs(y - goal), max(car.speed, after.speed), car.pace) + room)

    if _meets_the_end(car, target, stop, cleared, bounds):
        return UNSAFE
    verdict, must_wait, must_hurry = SAFE, False, False
    for place in range(len(tracks)):
        track = tracks[place]
        low, high = _sideways(track, car, bounds)
        ahead = track.x_now - car.x
        if low < goal < high:
            if ahead > 0 and stop + BACKING * (bounds.erratic and track.vx < CRAWL) > _stop_of_leader(track, bounds):
                return UNSAFE
            if car.pace and not bounds.erratic and track.vx < CRAWL / 2 and ahead + _overhang(track) < -CAR_LENGTH:
                continue  # it waits for the CAV, which must not wait for it
            if turns and abs(ahead) - _overhang(track) < room + bounds.deviations * math.sqrt(track.var_x):
                return UNSAFE
            if turns and ahead <= 0:
                response = bounds.follower_response + delay + ENTRY / max(car.speed, 2.0)
                if _stop_of_follower(track, response, bounds) + room > car.x + car.speed**2 / (
                    2 * bounds.follower_braking
                ):
                    return UNSAFE
            if ahead <= 0 and _is_run_into(track, car.x, after.target_speed, lanes, bounds):
                if turns:
                    return UNSAFE
                verdict = EXPOSED
        elif low < y < high:
            if ahead > 0 and cleared > _stop_of_leader(track, bounds):
                return UNSAFE
        elif turns and low < goal + math.copysign(LANE_WIDTH, goal - y) < high:
            passing = abs(track.vx - car.speed)
            if abs(ahead) - _overhang(track) < 2 * CAR_LENGTH + passing and not (car.pace and passing > PASSING):
                return UNSAFE  # it may turn into the same gap
        elif ahead > -CAR_LENGTH and _may_swing_into(track, goal, bounds):
            # To stop beside it would be worst. So stop before it if that can be done, or else hurry past.
            on_arrival = track.y_now + track.drift * (track.age + ahead / max(car.speed, 2 * CRAWL))
            overshoots = stop + BACKING > track.x_now
            if ahead > 0 and abs(on_arrival - goal) < SIDE_CLEARANCE + 0.7:
                if overshoots:
                    return UNSAFE
            elif car.x + _stopping(stops, car.speed) + CAR_LENGTH < track.x_now:
                must_wait |= overshoots
            else:
                must_hurry = True
    if must_hurry:
        return EXPOSED if after.target_speed < min(car.speed + 1, target.top_speed) else verdict
    return UNSAFE if must_wait else verdict


@compiled_apart
def _is_emergency(car: Car, tracks: Cars, lanes: Lanes, bounds: Bounds, stops: np.ndarray) -> bool:
    """For a CAV with no safe action. After a cut-in or a lost detection, braking in comfort is often enough."""
    lane, target = lanes[car.lane], lanes[car.target_lane]
    y, goal, room = min(car.y, bounds.ramp_y), LANE_WIDTH * target.track, CAR_LENGTH + bounds.margin
    stop = car.x + car.speed * bounds.frames * bounds.dt + _stopping(stops, car.speed) + room
    # Of a lane change that is under way, less remains than was allowed for at its start.
    offset = abs(y - goal) - (UNDER_WAY if car.pace and -car.speed * car.sin > car.pace / 2 else 0.0)
    if _meets_the_end(car, target, stop, min(stop, car.x + _way_to_clear(offset, car.speed, car.pace) + room), bounds):
        return True
    braking = min(-lane.lowest_acceleration, SPEED_GAIN * lane.speed_step)
    lag = BRAKING_LAG + (braking / lane.jerk_limit if lane.jerk_limit else 0.0)
    for place in range(len(tracks)):
        track = tracks[place]
        low, high = _sideways(track, car, bounds)
        if track.x_now > car.x and (low < goal < high or low < y < high):
            gap, closing = track.x_now - car.x - _overhang(track) - room, max(car.speed - track.vx, 0.0)
            if gap < closing * (lag + closing / (2 * braking)):
                return True
            is_in_line = abs(min(track.y_now, bounds.ramp_y) - y) < SIDE_CLEARANCE + (track.width - CAR_WIDTH) / 2
            if closing > (CLOSING if is_in_line else CLOSING_ON_A_CUT_IN) and stop > _stop_of_leader(track, bounds):
                return True
    return False


@kernel
def _correct(
    batch: Cars,
    scenes: Scenes,
    tracks: Cars,
    counts: np.ndarray,
    lanes: Lanes,
    bounds: Bounds,
    stops: np.ndarray,
    scratch: Cars,
    actions: np.ndarray,
) -> None:
    for slot in range(len(scenes)):
        scene = scenes[slot]
        for cav in range(scene.cavs * scene.running):
            car, seat = batch[slot, cav], seat_of(scene, batch[slot], cav)
            own, proposed = tracks[slot, seat, : counts[slot, seat]], actions[slot, seat]
            chosen, best = SLOWER if is_legal(car, lanes, SLOWER) else IDLE, UNSAFE
            for turn in range(1 + len(ALTERNATIVES)):
                action = ALTERNATIVES[turn - 1] if turn else proposed
                wanted = action != LEFT or lanes[car.target_lane].merging
                if turn == 0 or (action != proposed and wanted and is_legal(car, lanes, action)):
                    verdict = _judge(car, action, own, lanes, bounds, stops, scene.delay, scratch[0])
                    if verdict > best:
                        chosen, best = action, verdict
                    if best == SAFE:
                        break
            if best == UNSAFE and lanes[0].emergency_braking and _is_emergency(car, own, lanes, bounds, stops):
                chosen = BRAKE
            actions[slot, seat] = chosen
