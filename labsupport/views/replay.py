"""An experiment's messages on their way through its topology: a still picture, and a moving one."""

import base64
import html
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from labsupport.errors import LabError
from labsupport.sandbox.wiring import CLIENT, DEFAULT_EXCHANGE, Edge, Key
from labsupport.views import moving, style
from labsupport.views.diagram import MAX_BOXES, Box, Diagram, box_for
from labsupport.views.layout import Point
from labsupport.views.style import Picture
from labsupport.watching.cast import DEFAULT_ON_THE_WAY_BACK, role, title
from labsupport.watching.history import SOMEHOW
from labsupport.watching.script import Move, Script, Step
from labsupport.watching.story import Story
from labsupport.watching.watch import A_PART

MAX_STEPS = 200
SLOT, SLOTS_A_ROW, MIN_WIDTH = 0.215, 5, 5.6
PLAYER = Path(__file__).with_name("player.js")
COLOURS = {
    "ready": style.MESSAGE,
    "unacked": style.PENDING,
    "acked": style.SAFE,
    "finished": style.SAFE,
    "auto-acked": style.SECONDARY,
    "dead-lettered": style.DEAD_LETTER,
    "lost": style.FAULT,
}
Trays = dict[Key, list[Move]]


@dataclass(frozen=True, repr=False)
class Replay(Picture):
    """The picture shows where each message ended. JupyterLab puts a player in its place."""

    svg: str
    steps: list[str]

    def save(self, path: str | Path) -> None:
        """As an SVG it moves, in any browser."""
        forms, suffix = {".svg": self.svg.encode(), ".png": self.png}, Path(path).suffix.lower()
        if suffix not in forms:
            raise LabError(f"End the name with .svg for the moving picture, or .png, not {path}.")
        Path(path).write_bytes(forms[suffix])

    def _repr_html_(self) -> str:
        """Where scripts are taken out, as in a notebook that is not trusted, the picture stays."""
        still = f"data:image/png;base64,{base64.b64encode(self.png).decode()}"
        return (
            f'<rabbitlab-replay data-lm-suppress-shortcuts data-svg="{html.escape(self.svg)}">'
            f'<img src="{still}" width="{self.width}" alt="{html.escape(self.text)}">'
            f"</rabbitlab-replay><script>{PLAYER.read_text(encoding='utf-8')}</script>"
        )


def draw(story: Story) -> Replay:
    steps = story.script.steps
    style.require_size(len(steps), MAX_STEPS, "steps", f"{A_PART} Or end a loop sooner.")
    scenes = list(_scenes(steps))
    ending = _with_traces(scenes)
    diagram, idle = _diagram(story, steps, [*scenes, ending])
    width, height = diagram.layout.size
    names = _names(story.script, width)
    size = (width, height + 0.3 + 0.17 * len(names))
    marks = [
        moving.Mark(number, diagram.text_places(victim)[-1], step.fault)
        for number, step in enumerate(steps)
        for victim in step.victims
    ]
    with style.canvas(*size, bare=True) as axes:
        diagram.paint(axes, idle)
        for number, line in enumerate(names, 1):
            style.label(axes, 0.13, height + 0.15 + 0.17 * number, line, ha="left", size=8.5)
        stage = style.as_svg(axes)
        _paint_ending(axes, ending, diagram, marks)
        for x, words, colour in _key([ending]):
            _paint_dot(axes, (x, height + 0.1), 0.06, colour)
            style.label(axes, x + 0.11, height + 0.1, words, ha="left", size=8.5)
        still = style.render(axes, "\n".join(story.paths))
    captions = [style.shorten(story.script.caption(step), 400) for step in steps]
    tracks = _tracks(steps, [dict(_places(trays, diagram)) for trays in scenes], diagram)
    key = [((x, height + 0.1), words, colour) for x, words, colour in _key(scenes)]
    svg = moving.animate(stage, size, key, tracks, marks, captions)
    return Replay(still.png, still.text, svg, captions)


def _scenes(steps: Sequence[Step]) -> Iterator[Trays]:
    """After each step, what lies in each box: in a queue, the next to leave comes first."""
    latest: dict[object, Move] = {}
    for step in steps:
        for move in step.moves:
            if len(move.path) > 1:
                latest.pop(move.token, None)
            latest[move.token] = move
        trays: Trays = defaultdict(list)
        for move in sorted(latest.values(), key=lambda move: move.turn):
            trays[move.path[-1]] += [move] * (move.state in COLOURS)
        yield trays


def _with_traces(scenes: list[Trays]) -> Trays:
    """The last scene, and in each box a trace of what lay there earlier."""
    ending: Trays = {key: list(tray) for key, tray in scenes[-1].items()}
    for key, tray in (each for trays in scenes for each in trays.items()):
        for move in tray:
            if move.label not in (each.label for each in ending.setdefault(key, [])):
                ending[key].append(Move((key, move.label), move.label, (key,), "passed on"))
    return ending


def _diagram(story: Story, steps: list[Step], scenes: list[Trays]) -> tuple[Diagram, list[Edge]]:
    """And the edges along which nothing moved."""
    wiring, cast = story.history.wiring, story.cast
    moves = [move for step in steps for move in step.moves]
    taken = dict.fromkeys(pair for move in moves for pair in pairwise(move.path))
    subscribed = {
        (("queue", request.method.queue), cast.consumer(request)): None
        for request in cast.requests
        if ("queue", request.method.queue) in wiring.types
    }
    edges = [edge for edge in wiring.edges if edge.source != DEFAULT_EXCHANGE]
    known = {(edge.source, edge.target) for edge in edges}
    known |= {(target, source) for source, target in subscribed}  # A requeue goes back that way.
    new = (pair for pair in subscribed | taken if pair not in known and SOMEHOW not in pair)
    edges += [Edge(source, target, "binding") for source, target in new]
    edges.sort(key=lambda edge: edge.source[0] != CLIENT)  # So a request is drawn before its reply.
    victims = [key for step in steps for key in step.victims]
    keys = [key for move in moves for key in move.path if key != SOMEHOW] + victims
    keys += [key for edge in edges for key in (edge.source, edge.target)]
    boxes = {}
    for key in dict.fromkeys(keys):
        box = box_for(DEFAULT_EXCHANGE if key == DEFAULT_ON_THE_WAY_BACK else key, wiring)
        if key[0] == CLIENT:
            shows_role = key in victims or role(key) not in title(key)  # A fault's mark covers it.
            box = Box(title(key), [role(key)] * shows_role, style.INK)
        elif key[0] == "queue" and key[1] not in story.history.queues_now:
            box = replace(box, details=[*box.details, "gone by the end"])
        most = max(len(trays.get(key, ())) for trays in scenes)
        tray = (SLOT * min(most, SLOTS_A_ROW), SLOT * math.ceil(most / SLOTS_A_ROW))
        boxes[key] = replace(box, tray=tray)
    way_out = "Watch an experiment with fewer."
    style.require_size(len(boxes), MAX_BOXES, "clients, queues and exchanges", way_out)
    is_known = all(SOMEHOW not in pair for pair in taken)
    idle = [edge for edge in edges if is_known and (edge.source, edge.target) not in taken]
    diagram = Diagram(boxes, edges, way_out)
    diagram.layout = diagram.layout.widened(MIN_WIDTH)
    return diagram, idle


def _places(trays: Trays, diagram: Diagram) -> Iterator[tuple[object, Point]]:
    for key, tray in trays.items():
        (x, y), box = diagram.layout.centres[key], diagram.boxes[key]
        left, top = x - box.tray[0] / 2, y + diagram.sizes[key][1] / 2 - 0.06 - box.tray[1]
        for number, move in enumerate(tray):
            row, column = divmod(number, SLOTS_A_ROW)
            yield move.token, (left + SLOT * (column + 0.5), top + SLOT * (row + 0.5))


def _tracks(
    steps: Sequence[Step], places: list[dict[object, Point]], diagram: Diagram
) -> list[moving.Track]:
    routes: dict[tuple[Key, Key], list[Point]] = {}
    for edge, route in zip(diagram.edges, diagram.layout.routes, strict=True):
        routes[edge.source, edge.target] = route
        routes.setdefault((edge.target, edge.source), route[::-1])
    tracks: dict[object, moving.Track] = {}
    for number, (step, before, after) in enumerate(zip(steps, [{}, *places], places, strict=False)):
        moves = {move.token: move for move in step.moves}
        parents = [before[token] for token in moves if token in before]
        for token, move in moves.items():
            way = [point for pair in pairwise(move.path) for point in routes.get(pair, ())]
            start = before[token] if token in before else [*parents, *way[:1], after[token]][0]
            points = [start, *way, after.get(token, start)]
            track = tracks.setdefault(token, moving.Track(move.label))
            track.legs.append(moving.Leg(number, points, COLOURS.get(move.state)))
        for token in (t for t in after if t not in moves and before[t] != after[t]):
            colour = tracks[token].legs[-1].colour
            tracks[token].legs.append(moving.Leg(number, [before[token], after[token]], colour))
    return list(tracks.values())


def _names(script: Script, width: float) -> list[str]:
    """Lines that say which message each label stands for."""
    lines: list[str] = []
    for name, short in style.fit(script.labels, 2.4, size=8.5).items():
        entry = f"{script.labels[name]}: {short}    "
        if lines and style.text_width(lines[-1] + entry, size=8.5) < width - 0.2:
            lines[-1] += entry
        else:
            lines.append(entry)
    return [] if script.names_say_labels else lines


def _paint_ending(axes: Any, trays: Trays, diagram: Diagram, marks: list[moving.Mark]) -> None:
    places = dict(_places(trays, diagram))
    for move in (move for tray in trays.values() for move in tray):
        (x, y), colour = places[move.token], COLOURS.get(move.state)
        _paint_dot(axes, (x, y), moving.RADIUS, colour)
        ink, weight = (moving.ink_on(colour), "bold") if colour else (style.MUTED, "normal")
        style.label(axes, x, y + 0.008, move.label, size=8.3, color=ink, weight=weight)
    backing = {"facecolor": style.FAULT, "linewidth": 0, "pad": 1}
    look: Any = {"color": "white", "weight": "bold", "size": 8.5, "bbox": backing}
    for mark in marks:
        style.label(axes, *mark.place, f"   {mark.word}   ", **look)


def _key(scenes: list[Trays]) -> Iterator[tuple[float, str, str | None]]:
    """Where each colour in these scenes is explained, and with what words."""
    states = {move.state for trays in scenes for tray in trays.values() for move in tray}
    x = 0.2
    for state in (state for state in [*COLOURS, "passed on"] if state in states):
        words = state.replace("passed on", "was here")
        yield x, words, COLOURS.get(state)
        x += 0.32 + style.text_width(words, size=8.5)


def _paint_dot(axes: Any, place: Point, radius: float, colour: str | None) -> None:
    from matplotlib.patches import Circle

    look = {"color": colour} if colour else {"facecolor": "white", "edgecolor": style.MUTED}
    axes.add_artist(Circle(place, radius - 0.004, linewidth=0.6, **look))
