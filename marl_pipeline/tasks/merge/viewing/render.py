"""Draws a recorded episode with highway-env's renderer, on a surface that needs no display."""

import os
from collections.abc import Iterator

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")

import numpy as np
import pygame
from highway_env.road.graphics import RoadGraphics, WorldSurface
from highway_env.road.lane import StraightLane
from highway_env.road.road import Road, RoadNetwork
from highway_env.vehicle.graphics import VehicleGraphics

from marl_pipeline.tasks.merge.highway import build_network, build_road, play_decision
from marl_pipeline.tasks.merge.road import ROAD_END, RoadLayout, road_layout
from marl_pipeline.tasks.merge.viewing.recording import Recording

SIZE = 1280, 208  # px; multiples of 16, which video codecs want
MAX_ZOOM = 6.0  # px per m
MARGIN = 30.0  # m of road shown beyond the outermost CAVs
OVERRIDE_SHOWN = 0.6  # s; a single decision is too short to read
ORANGE, WHITE = (255, 170, 0), (255, 255, 255)


def draw_frames(recording: Recording, title: str) -> Iterator[np.ndarray]:
    """An RGB picture [height, width, 3] for each physics frame.

    Every decision starts from its recorded state, and highway-env plays the frames in between.
    """
    task, layout = recording.task, road_layout(recording.task.through_lanes)
    network, canvas = build_network(layout), _Canvas(recording, layout, title)
    words = task.action_names()
    overrides: dict[int, tuple[float, str]] = {}
    for decision, (proposed, executed) in enumerate(zip(recording.proposed, recording.executed, strict=True)):
        time = decision / task.policy_frequency
        overrides = {cav: note for cav, note in overrides.items() if time - note[0] < OVERRIDE_SHOWN}
        for cav in np.flatnonzero(proposed != executed).tolist() if task.supervisor_horizon else []:
            overrides[cav] = time, f"{words[executed[cav]]}, not {words[proposed[cav]]}"
        road = build_road(network, layout, recording.cars[decision], recording.scenes[decision])
        for frame, _ in enumerate(play_decision(task, road, executed), start=1):
            notes = {cav: note for cav, (_, note) in overrides.items()}
            yield canvas.draw(road, time + frame / task.simulation_frequency, notes)


class _Canvas:
    def __init__(self, recording: Recording, layout: RoadLayout, title: str) -> None:
        pygame.font.init()
        self._font, self._title, self._cavs = pygame.font.Font(None, 22), title, recording.cavs
        self._scenery, self._middle_y = Road(_scenery(layout)), layout.start_y[-1] / 2
        self._surface = WorldSurface(SIZE, 0, pygame.Surface(SIZE))
        widest = np.ptp(recording.field("x")[:, : recording.cavs], axis=1).max()
        self._surface.scaling = min(MAX_ZOOM, SIZE[0] / (widest + 2 * MARGIN))
        self._key = [
            ("CAV", VehicleGraphics.EGO_COLOR),
            ("human-driven", VehicleGraphics.BLUE),
            ("crashed", VehicleGraphics.RED),
        ]
        if recording.task.supervisor_horizon:
            self._key.append(("overridden by the supervisor", ORANGE))

    def draw(self, road: Road, time: float, notes: dict[int, str]) -> np.ndarray:
        cavs, surface = road.vehicles[: self._cavs], self._surface
        xs = [cav.position[0] for cav in cavs]
        surface.move_display_window_to(np.array([(min(xs) + max(xs)) / 2, self._middle_y]))
        for index, cav in enumerate(cavs):
            cav.color = None if cav.crashed else ORANGE if index in notes else VehicleGraphics.EGO_COLOR
        RoadGraphics.display(self._scenery, surface)
        RoadGraphics.display_road_objects(road, surface, offscreen=True)
        RoadGraphics.display_traffic(road, surface, offscreen=True)
        for index, words in notes.items():
            x, y = surface.vec2pix(cavs[index].position)
            self._write(words, ORANGE, center=(x, y + (-24 if cavs[index].position[1] < 2 else 24)))

        self._write(self._title, WHITE, topleft=(12, 10))
        self._write(f"{time:4.1f} s", WHITE, topright=(SIZE[0] - 12, 10))
        left = 12
        for words, colour in self._key:
            pygame.draw.rect(surface, colour, (left, SIZE[1] - 23, 20, 10))
            left = self._write(words, WHITE, topleft=(left + 26, SIZE[1] - 26)).right + 20
        return pygame.surfarray.array3d(surface).swapaxes(0, 1)

    def _write(self, text: str, colour: tuple[int, int, int], **place: tuple[float, float]) -> pygame.Rect:
        picture = self._font.render(text, True, colour, WorldSurface.GREY)
        return pygame.Rect(self._surface.blit(picture, picture.get_rect(**place)))


def _scenery(layout: RoadLayout) -> RoadNetwork:
    """The road, with its main lanes drawn on past their end, since cars drive on there."""
    network = build_network(layout)
    for lane in network.graph["c"]["d"]:
        y = lane.end[1]
        network.add_lane("d", "e", StraightLane([ROAD_END, y], [1e6, y], line_types=lane.line_types))
    return network
