"""Each CAV's picture of the others, carried through noise, lost detections and delay.

It is a Kalman filter along the road for each vehicle. It takes from the truth only what the sensors give: noisy,
late or missing detections, each with the vehicle that it belongs to and its size.
It knows its sensors' deviations and delay.
"""

import numpy as np

from marl_pipeline.tasks.merge.backends.twin.order import seat_of
from marl_pipeline.tasks.merge.compiler import compiled, kernel
from marl_pipeline.tasks.merge.road import LANE_WIDTH
from marl_pipeline.tasks.merge.sensing.faults import VX, VY, X, Y, detection, is_lost, pair_key, step_key
from marl_pipeline.tasks.merge.sensing.observation import SENSING_RANGE, next_nearest, shown_size, write_row
from marl_pipeline.tasks.merge.state import NONE, OBSTACLE, Car, Cars, Scene, Scenes, record

MOST_TRACKS = 32  # of the nearest vehicles
SEEN_IN_LINE = 2  # ahead and behind in each lane, on a road with more vehicles than tracks
FORGOTTEN_AFTER = 2.0  # s without a detection
ACCELERATION_NOISE = 3.0  # m/s2, the standard deviation of what others may do between detections
LATERAL_DRIFT = 0.3  # m, the same of their way across the road in a decision

TRACK = record(
    (
        np.float64,
        "x_now y_now"  # m; carried forward to the present
        " x y vx vy age"  # the estimate at the last detection, and the seconds since that was made
        " drift"  # m/s to the right, from its positions. At a crawl that is not where its velocity points.
        " var_x cov var_v var_y length width",
    ),
    (np.int64, "number"),
)


class Tracker:
    def __init__(self, cars: Cars, scenes: Scenes, keys: np.ndarray, agents: int, rate: float) -> None:
        self._state, self._dt = (cars, scenes, keys), 1 / rate
        self.tracks = np.zeros((len(cars), agents, min(cars.shape[1] - 1, MOST_TRACKS)), TRACK)  # by seat
        self.counts = np.zeros((len(cars), agents), np.int64)

    def update(self, slots: np.ndarray, then: np.ndarray | None) -> None:
        """Take in these slots' detections, once for each decision. `then` is None if sensing is perfect."""
        if then is None:
            _copy_truth(*self._state[:2], slots, self.tracks, self.counts)
        else:
            _update(*self._state, slots, then, self._dt, self.tracks, self.counts)

    def observe(self, slots: np.ndarray, rows: int, features: np.ndarray) -> None:
        """Fill in the other vehicles' rows."""
        _observe(*self._state[:2], slots, self.tracks, self.counts, rows, features)


@compiled
def is_hidden(scene: Scene, car: Car, other: Car, in_line: int) -> tuple[bool, int]:
    """Whether nearer ones hide it. Or else a jam in one lane would take all tracks from a queue further up another.

    Ask for the nearest first. `in_line` starts at 0, and counts in two bits for each lane and direction.
    """
    is_out_of_line = abs(other.sin) > 0.01 or other.target_lane != other.lane
    if scene.vehicles <= MOST_TRACKS or other.kind == OBSTACLE or is_out_of_line:
        return False, in_line
    shift = 4 * min(max(round(other.y / LANE_WIDTH), 0), 7) + 2 * (other.x > car.x)
    if (in_line >> shift) & 3 == SEEN_IN_LINE:
        return True, in_line
    return False, in_line + (1 << shift)


@kernel
def _copy_truth(batch: Cars, scenes: Scenes, slots: np.ndarray, tracks: Cars, counts: np.ndarray) -> None:
    for slot in slots:
        scene = scenes[slot]
        cars = batch[slot, : scene.vehicles + 1]
        for cav in range(scene.cavs):
            car, seat = cars[cav], seat_of(scene, cars, cav)
            own, count, in_line, behind, ahead = tracks[slot, seat], 0, 0, car.rank - 1, car.rank + 1
            while count < len(own):
                index, behind, ahead = next_nearest(cars, car.x, behind, ahead, SENSING_RANGE)
                if index == NONE:
                    break
                other, track = cars[index], own[count]
                hidden, in_line = is_hidden(scene, car, other, in_line)
                if hidden:
                    continue
                track.x = track.x_now = other.x
                track.y = track.y_now = other.y
                track.vx, track.vy, track.drift = other.speed * other.cos, other.speed * other.sin, other.drift
                track.length, track.width = other.length, other.width
                count += index != len(cars) - 1 and (other.x - car.x) ** 2 + (other.y - car.y) ** 2 < SENSING_RANGE**2
            counts[slot, seat] = count


@compiled
def _correct(track: Car, scene: Scene, x: float, y: float, vx: float) -> None:
    """Predict to the new detection's time, and weigh it in."""
    time, noise = track.age - scene.delay, ACCELERATION_NOISE**2
    track.x += track.vx * time
    var_x = track.var_x + time * (2 * track.cov + time * track.var_v) + noise * time**4 / 4 + 1e-9
    cov, var_v = track.cov + time * track.var_v + noise * time**3 / 2, track.var_v + noise * time**2
    sum_x, sum_v = var_x + scene.position_noise**2, var_v + scene.speed_noise**2
    inverse = 1 / (sum_x * sum_v - cov * cov)
    xx, xv = (var_x * sum_v - cov * cov) * inverse, cov * (sum_x - var_x) * inverse
    vx_, vv = cov * (sum_v - var_v) * inverse, (var_v * sum_x - cov * cov) * inverse
    miss_x, miss_v = x - track.x, vx - track.vx
    track.x, track.vx = track.x + xx * miss_x + xv * miss_v, track.vx + vx_ * miss_x + vv * miss_v
    track.var_x, track.cov, track.var_v = (
        xx * scene.position_noise**2,
        xv * scene.speed_noise**2,
        vv * scene.speed_noise**2,
    )
    gain = 1.0
    if scene.lateral_noise:
        expected, var_y = track.y + track.vy * time, track.var_y + LATERAL_DRIFT**2
        gain = var_y / (var_y + scene.lateral_noise**2)
        y, track.var_y = expected + gain * (y - expected), (1 - gain) * var_y
    track.y, track.drift = y, track.drift + gain * gain * ((y - track.y) / time - track.drift)


@compiled
def next_centre(y: float, vy: float) -> float:
    """Of the lane toward which a vehicle is moving."""
    return LANE_WIDTH * (np.ceil(y / LANE_WIDTH) if vy > 0 else np.floor(y / LANE_WIDTH))


@compiled
def age_tracks(own: Cars, count: int, car: Car, scene: Scene, dt: float) -> int:
    """Let a decision pass, and forget those that are long unseen or out of range. Returns how many are left."""
    kept = 0
    for place in range(count):
        own[place].age += dt
        track = own[place]
        if (
            track.age <= scene.delay + FORGOTTEN_AFTER
            and abs(track.x + track.vx * track.age - car.x) < SENSING_RANGE + 20
        ):
            if kept != place:
                own[kept] = own[place]
            kept += 1
    return kept


@compiled
def _place_for(own: Cars, count: int, number: int, x: float, distance: float) -> int:
    """Its track, or a free one, or else that of the furthest if that is further."""
    for place in range(count):
        if own[place].number == number:
            return place
    if count < len(own):
        return count
    furthest = NONE
    for place in range(count):
        if abs(own[place].x_now - x) > distance:
            furthest, distance = place, abs(own[place].x_now - x)
    return furthest


@compiled
def take_in(
    own: Cars,
    count: int,
    car: Car,
    scene: Scene,
    number: int,
    size: tuple[float, float],
    ahead: float,
    x: float,
    y: float,
    vx: float,
    vy: float,
) -> int:
    """One detection, which was `ahead` of the CAV when it was made. Returns how many tracks there are now."""
    place = _place_for(own, count, number, car.x, abs(ahead))
    if place == NONE:
        return count
    track = own[place]
    if place < count and track.number == number:
        if track.age < scene.delay + 1e-9:  # a message has told of a later moment
            return count
        _correct(track, scene, x, y, vx)
    else:
        track.number, track.x, track.x_now, track.y, track.vx, track.cov = number, x, x, y, vx, 0.0
        track.var_x, track.var_v, track.var_y = scene.position_noise**2, scene.speed_noise**2, scene.lateral_noise**2
        track.drift = 0.0
    track.vy, track.age = vy, scene.delay
    track.length, track.width = size
    return max(count, place + 1)


@compiled
def carry_forward(own: Cars, count: int) -> None:
    for place in range(count):
        track = own[place]
        moved, room = track.vy * track.age, next_centre(track.y, track.vy) - track.y
        track.x_now = track.x + track.vx * track.age
        track.y_now = track.y + (moved if abs(moved) < abs(room) else room)


@compiled
def detected(
    cars: Cars, me: int, index: int, scene: Scene, key: np.uint64, then: np.ndarray
) -> tuple[bool, float, float, float, float, float]:
    """Whether the CAV detects that vehicle in this decision, how far ahead, and its x, y, vx and vy on the road."""
    its_key = pair_key(key, cars[me].number, cars[index].number)
    # With inflow, one that comes onto the road was tracked before. Unseen, it could be turned into at once.
    is_new = scene.flowing and not (cars[me].age and cars[index].age)
    if index == len(cars) - 1 or (is_lost(its_key, scene) and not is_new):
        return False, 0.0, 0.0, 0.0, 0.0, 0.0
    dx, dy, dvx, dvy = detection(its_key, scene, then, me, index)
    in_range = dx * dx + dy * dy < SENSING_RANGE**2
    return in_range, dx, then[me, X] + dx, then[me, Y] + dy, then[me, VX] + dvx, then[me, VY] + dvy


@compiled
def _track_from(cars: Cars, me: int, scene: Scene, key: np.uint64, then: np.ndarray, own: Cars, count: int) -> int:
    car = cars[me]
    in_line, behind, ahead = 0, car.rank - 1, car.rank + 1
    while True:
        index, behind, ahead = next_nearest(cars, car.x, behind, ahead, 2 * SENSING_RANGE)
        if index == NONE:
            return count
        hidden, in_line = is_hidden(scene, car, cars[index], in_line)
        if hidden:
            continue
        found, dx, x, y, vx, vy = detected(cars, me, index, scene, key, then)
        if found:
            other = cars[index]
            count = take_in(own, count, car, scene, other.number, (other.length, other.width), dx, x, y, vx, vy)


@kernel
def _update(
    batch: Cars,
    scenes: Scenes,
    keys: np.ndarray,
    slots: np.ndarray,
    then: np.ndarray,
    dt: float,
    tracks: Cars,
    counts: np.ndarray,
) -> None:
    for slot in slots:
        scene = scenes[slot]
        if scene.tracked > scene.decisions:
            continue
        scene.tracked = scene.decisions + 1
        cars, key = batch[slot, : scene.vehicles + 1], step_key(keys[slot], scene)
        for cav in range(scene.cavs):
            seat = seat_of(scene, cars, cav)
            own = tracks[slot, seat]
            count = age_tracks(own, counts[slot, seat], cars[cav], scene, dt) if cars[cav].age else 0
            counts[slot, seat] = count = _track_from(cars, cav, scene, key, then[slot], own, count)
            carry_forward(own, count)


@compiled
def observe_tracks(car: Car, scene: Scene, own: Cars, count: int, rows: int, features: np.ndarray) -> None:
    for place in range(count):
        track, row = own[place], 1
        distance = abs(track.x_now - car.x)
        for other in range(count):
            its = abs(own[other].x_now - car.x)
            row += (its < distance) | ((its == distance) & (other < place))
        if row < rows and distance < SENSING_RANGE:
            vx, vy = track.vx - car.speed * car.cos, track.vy - car.speed * car.sin
            write_row(features, row, shown_size(scene, track.length), track.x_now - car.x, track.y_now - car.y, vx, vy)


@kernel
def _observe(
    batch: Cars, scenes: Scenes, slots: np.ndarray, tracks: Cars, counts: np.ndarray, rows: int, features: np.ndarray
) -> None:
    for slot in slots:
        for cav in range(scenes[slot].cavs):
            seat = seat_of(scenes[slot], batch[slot], cav)
            observe_tracks(
                batch[slot, cav], scenes[slot], tracks[slot, seat], counts[slot, seat], rows, features[slot, seat]
            )
