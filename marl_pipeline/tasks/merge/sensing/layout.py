"""What each number of the published observation means, for those who compute it elsewhere."""

from collections.abc import Iterator

from marl_pipeline.tasks.merge.backends.twin.steering import HEADING_SCALE, OFFSET_SCALE, WAYPOINT_SPACING
from marl_pipeline.tasks.merge.sensing.observation import ACCELERATION_SCALE, SPEED_SCALE, X_SCALE, Y_SCALE
from marl_pipeline.tasks.merge.state import CAR_LENGTH


def message_features(senders: int, payload: list[str]) -> Iterator[str]:
    """Senders come nearest first, and a row with none is all zeros."""
    position, speed = f"{X_SCALE:g} m", f"{SPEED_SCALE:g} m/s"
    across = f"own.y) / {Y_SCALE:g} m"
    for sender in (f"sender{row + 1}" for row in range(senders)):
        yield from (f"{sender}.heard", f"({sender}.x - own.x) / {position}", f"({sender}.y - {across}")
        yield from (f"({sender}.vx - own.vx) / {speed}", f"({sender}.target_lane_y - {across}")
        yield from (f"({sender}.target_speed - own.speed) / {speed}", f"{sender}.age / 1 s")
        yield from (f"{sender}.{name}" for name in payload)


def features(rows: int, length: bool, acceleration: bool, waypoints: int | None) -> Iterator[str]:
    """`waypoints` is None with discrete control. Other vehicles come nearest first, and an absent one is all zeros."""
    columns = {"x": f"{X_SCALE:g} m", "y": f"{Y_SCALE:g} m"} | dict.fromkeys(("vx", "vy"), f"{SPEED_SCALE:g} m/s")
    yield from ("own.present", *(f"own.{name} / {unit}" for name, unit in columns.items()))
    for other in (f"other{row}" for row in range(1, rows)):
        first = f"{other}.length / {CAR_LENGTH:g} m" if length else f"{other}.present"
        yield from (first, *(f"({other}.{name} - own.{name}) / {unit}" for name, unit in columns.items()))
    if acceleration:
        yield f"own.acceleration / {ACCELERATION_SCALE:g} m/s2"
    if waypoints is not None:
        yield from (f"own.lane_offset / {OFFSET_SCALE:g} m", f"own.heading_to_lane / {HEADING_SCALE:g} rad")
        for point in range(1, waypoints + 1):
            yield f"lane_centre_{point * WAYPOINT_SPACING:g}m_ahead.sideways / {OFFSET_SCALE:g} m"
