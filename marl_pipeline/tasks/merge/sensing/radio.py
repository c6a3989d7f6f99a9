"""Messages between CAVs: what each sends, which arrive, and what they add to its observation and its tracks.

Whether a message is lost is a pure function of the scene, the decision, the sender and the receiver. So nobody has an
inbox: a receiver looks back through what was sent, for the latest message that reached it.
"""

import math
from typing import NamedTuple

import numpy as np

from marl_pipeline.core.seeding import unit
from marl_pipeline.tasks.merge.backends.twin.order import seat_of
from marl_pipeline.tasks.merge.compiler import compiled, kernel
from marl_pipeline.tasks.merge.road import LANE_WIDTH
from marl_pipeline.tasks.merge.sensing.faults import pair_key
from marl_pipeline.tasks.merge.sensing.observation import SENSING_RANGE, SPEED_SCALE, X_SCALE, Y_SCALE, next_nearest
from marl_pipeline.tasks.merge.sensing.tracker import ACCELERATION_NOISE, FORGOTTEN_AFTER, TRACK, Tracker, carry_forward
from marl_pipeline.tasks.merge.settings.messages import ROW_WIDTH, MessageSettings
from marl_pipeline.tasks.merge.simulation.vehicles import LINK, PACKETS, drawn, subkey
from marl_pipeline.tasks.merge.state import CAV, MAX_SPEED, NONE, Car, Cars, Lanes, Scene, Scenes, record

MESSAGE = record(
    (np.float64, "x y vx vy drift length width target_y target_speed"),
    (np.int64, "number stamp tracks"),  # stamp: one more than the decision at which it was sent, so that 0 is none
)
_HEARD = record((np.float64, "distance"), (np.int64, "seat made"))
_HARDEST_BRAKING = 12.0  # m/s²; it bounds how far a sender can be from where its message puts it


class Link(NamedTuple):
    """Of one scene."""

    key: np.uint64
    range: float
    loss: float
    lag: int  # decisions
    kept: int  # decisions for which a message counts once it has arrived


class Radio:
    def __init__(
        self,
        settings: MessageSettings,
        cars: Cars,
        scenes: Scenes,
        keys: np.ndarray,
        lanes: Lanes,
        agents: int,
        rate: float,
        steers: bool,
    ) -> None:
        self._state, self._lanes, self._rate, self._steers = (cars, scenes), lanes, rate, steers
        self._nearest = np.zeros(settings.senders, _HEARD)
        self._keys, self._ranges = keys, np.array([settings.range, settings.loss, settings.delay], float)
        lag, slots = math.ceil(settings.delay[1] * rate - 1e-9), len(cars)
        depth = lag + round(FORGOTTEN_AFTER * rate) + 1
        # Rings of the last decisions, by seat. Only a message that has just arrived is searched for tracks.
        self.sent = np.zeros((slots, depth, agents), MESSAGE)
        self.payloads = np.zeros((slots, depth, agents, len(settings.payload_names())), np.float32)
        self.relayed = np.zeros((slots, lag + 1, agents, settings.detections), TRACK)
        self.stamps = np.zeros(slots, np.int64)  # of each scene's last broadcast
        self.heard = np.full((slots, agents, settings.senders, 2), NONE)  # each row's sender, and its age in decisions
        self._no_tracks = np.zeros((slots, agents, 0), TRACK), np.zeros((slots, agents), np.int64)

    def arrays(self) -> dict[str, np.ndarray]:
        return {"sent": self.sent, "payloads": self.payloads, "relayed": self.relayed, "stamps": self.stamps}

    def reset(self, slots: np.ndarray) -> None:
        self.sent["stamp"][slots] = self.stamps[slots] = 0

    def broadcast(self, slots: np.ndarray, tracker: Tracker | None, payloads: np.ndarray | None) -> None:
        """Once for each decision, however often it is observed."""
        scenes = self._state[1]
        slots = slots[self.stamps[slots] <= scenes["decisions"][slots]]
        self.stamps[slots] = scenes["decisions"][slots] + 1
        _broadcast(*self._state, slots, self._lanes, self._steers, *self._tracks(tracker), self.sent, self.relayed)
        if payloads is not None:
            self.payloads[slots, scenes["decisions"][slots] % self.sent.shape[1]] = payloads[slots]

    def listen(self, slots: np.ndarray, tracker: Tracker | None, features: np.ndarray, first: int) -> None:
        """Write a row for each sender into the features from column `first` on, and improve the tracker's tracks."""
        rings = self.sent, self.payloads, self.relayed
        _listen(
            *self._state,
            slots,
            self._keys,
            self._ranges,
            self._rate,
            *rings,
            *self._tracks(tracker),
            self._nearest,
            self.heard,
            features,
            first,
        )

    def _tracks(self, tracker: Tracker | None) -> tuple[Cars, np.ndarray]:
        return (tracker.tracks, tracker.counts) if tracker else self._no_tracks


@kernel
def _broadcast(
    batch: Cars,
    scenes: Scenes,
    slots: np.ndarray,
    lanes: Lanes,
    steers: bool,
    tracks: Cars,
    counts: np.ndarray,
    sent: Cars,
    relayed: Cars,
) -> None:
    for slot in slots:
        scene = scenes[slot]
        for cav in range(scene.cavs):
            car, seat = batch[slot, cav], seat_of(scene, batch[slot], cav)
            message = sent[slot, scene.decisions % sent.shape[1], seat]
            message.x, message.y, message.vx, message.vy = car.x, car.y, car.speed * car.cos, car.speed * car.sin
            message.drift, message.length, message.width = car.drift, car.length, car.width
            message.target_y = LANE_WIDTH * lanes[car.target_lane].track
            message.target_speed = car.speed + car.acceleration if steers else car.target_speed  # a second on
            message.number, message.stamp = car.number, scene.decisions + 1
            shared = relayed[slot, scene.decisions % relayed.shape[1], seat]
            message.tracks = _nearest_tracks(tracks[slot, seat], counts[slot, seat], car, shared) if len(shared) else 0


@compiled
def _nearest_tracks(own: Cars, count: int, car: Car, shared: Cars) -> int:
    for place in range(count):
        distance, rank = abs(own[place].x_now - car.x), 0
        for other in range(count):
            its = abs(own[other].x_now - car.x)
            rank += (its < distance) | ((its == distance) & (other < place))
        if rank < len(shared):
            shared[rank] = own[place]
    return min(count, len(shared))


@compiled
def _latest(sent: Cars, scene: Scene, link: Link, sender: Car, its_seat: int, receiver: Car, own_seat: int) -> int:
    """The decision at which the last message that has reached the receiver was sent."""
    newest = scene.decisions - link.lag
    for made in range(newest, max(newest - link.kept, 0) - 1, -1):
        theirs, ours = sent[made % len(sent), its_seat], sent[made % len(sent), own_seat]
        if (
            min(theirs.stamp, ours.stamp) != made + 1
            or theirs.number != sender.number
            or ours.number != receiver.number
        ):
            break  # one of them was not yet on the road
        in_range = (theirs.x - ours.x) ** 2 + (theirs.y - ours.y) ** 2 <= link.range**2
        if in_range and unit(pair_key(subkey(link.key, made), receiver.number, sender.number)) >= link.loss:
            return made
    return NONE


@compiled
def _variance_now(var_x: float, cov: float, var_v: float, age: float) -> float:
    return var_x + age * (2 * cov + age * var_v) + (ACCELERATION_NOISE * age * age / 2) ** 2


@compiled
def _place_if_better(own: Cars, count: int, car: Car, number: int, x_now: float, variance: float, other: float) -> int:
    """News takes a track's place if it is more certain. Averaging would count a detection twice once it came back.

    The variance along the road decides, and at a tie the `other` one, of speed and across the road.
    """
    if number == car.number or abs(x_now - car.x) > SENSING_RANGE:
        return NONE
    for place in range(count):
        track = own[place]
        if track.number == number:
            its = _variance_now(track.var_x, track.cov, track.var_v, track.age)
            return place if variance < its or (variance == its and other < track.var_v + track.var_y) else NONE
    return count if count < len(own) else NONE


@compiled
def _track_sender(own: Cars, count: int, car: Car, message: Car, age: float) -> int:
    x_now, variance = message.x + message.vx * age, _variance_now(0, 0, 0, age)
    place = _place_if_better(own, count, car, message.number, x_now, variance, 0.0)
    if place == NONE:
        return count
    track = own[place]
    track.x, track.y, track.vx, track.vy, track.drift = message.x, message.y, message.vx, message.vy, message.drift
    track.length, track.width, track.number, track.age = message.length, message.width, message.number, age
    track.var_x = track.cov = track.var_v = track.var_y = 0.0
    return max(count, place + 1)


@compiled
def _track_relayed(own: Cars, count: int, car: Car, shared: Cars, age: float) -> int:
    for theirs in shared:
        total = theirs.age + age
        variance = _variance_now(theirs.var_x, theirs.cov, theirs.var_v, total)
        x_now, other = theirs.x + theirs.vx * total, theirs.var_v + theirs.var_y
        place = _place_if_better(own, count, car, theirs.number, x_now, variance, other)
        if place != NONE:
            own[place] = theirs
            own[place].age, count = total, max(count, place + 1)
    return count


@compiled
def _write_row(row: np.ndarray, car: Car, message: Car, age: float, payload: np.ndarray) -> None:
    row[0], row[1], row[2] = 1.0, (message.x + message.vx * age - car.x) / X_SCALE, (message.y - car.y) / Y_SCALE
    row[3], row[4] = (message.vx - car.speed * car.cos) / SPEED_SCALE, (message.target_y - car.y) / Y_SCALE
    row[5], row[6] = (message.target_speed - car.speed) / SPEED_SCALE, age
    for place in range(len(payload)):
        row[ROW_WIDTH + place] = payload[place]


@compiled
def _nearest_heard(sent: Cars, scene: Scene, link: Link, cars: Cars, cav: int, rate: float, nearest: Cars) -> int:
    """By where their messages put them, since the true order would give away what was lost or is late."""
    car, seat, found, oldest = cars[cav], seat_of(scene, cars, cav), 0, len(sent) / rate
    behind, ahead, reach = car.rank - 1, car.rank + 1, link.range + MAX_SPEED * oldest
    while True:
        index, behind, ahead = next_nearest(cars, car.x, behind, ahead, reach)
        if index == NONE:
            return found
        if cars[index].kind != CAV:
            continue
        its_seat = seat_of(scene, cars, index)
        made = _latest(sent, scene, link, cars[index], its_seat, car, seat)
        if made == NONE:
            continue
        message, place = sent[made % len(sent), its_seat], found
        distance = abs(message.x + message.vx * (scene.decisions - made) / rate - car.x)
        while place and nearest[place - 1].distance > distance:
            if place < len(nearest):
                nearest[place] = nearest[place - 1]
            place -= 1
        if place < len(nearest):
            nearest[place].distance, nearest[place].seat, nearest[place].made = distance, its_seat, made
        found = min(found + 1, len(nearest))
        if found == len(nearest):
            reach = min(reach, nearest[found - 1].distance + _HARDEST_BRAKING * oldest**2 / 2)


@kernel
def _listen(
    batch: Cars,
    scenes: Scenes,
    slots: np.ndarray,
    keys: np.ndarray,
    ranges: np.ndarray,
    rate: float,
    sent: Cars,
    payloads: np.ndarray,
    relayed: Cars,
    tracks: Cars,
    counts: np.ndarray,
    nearest: Cars,
    heard: np.ndarray,
    features: np.ndarray,
    first: int,
) -> None:
    width, depth = ROW_WIDTH + payloads.shape[3], sent.shape[1]
    for slot in slots:
        scene, key, ring = scenes[slot], keys[slot], sent[slot]
        cars, lag = batch[slot, : scene.vehicles + 1], math.ceil(drawn(key, LINK, ranges, 2) * rate - 1e-9)
        reach, loss = drawn(key, LINK, ranges, 0), drawn(key, LINK, ranges, 1)
        link = Link(subkey(key, PACKETS), reach, loss, lag, round(FORGOTTEN_AFTER * rate))
        for cav in range(scene.cavs):
            car, seat = cars[cav], seat_of(scene, cars, cav)
            own, count = tracks[slot, seat], counts[slot, seat]
            rows = _nearest_heard(ring, scene, link, cars, cav, rate, nearest)
            for place in range(rows):
                its_seat, made = nearest[place].seat, nearest[place].made
                message, age = ring[made % depth, its_seat], (scene.decisions - made) / rate
                row = features[slot, seat, first + place * width :]
                _write_row(row, car, message, age, payloads[slot, made % depth, its_seat])
                heard[slot, seat, place, 0], heard[slot, seat, place, 1] = message.number, scene.decisions - made
                if len(own):
                    count = _track_sender(own, count, car, message, age)
                if len(own) and message.tracks and made == scene.decisions - lag:
                    shared = relayed[slot, made % relayed.shape[1], its_seat, : message.tracks]
                    count = _track_relayed(own, count, car, shared, age)
            for empty in range(rows, heard.shape[2]):
                heard[slot, seat, empty, 0] = NONE
            counts[slot, seat] = count
            carry_forward(own, count)
