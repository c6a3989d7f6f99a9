"""What all figures share: their colours, marks and layout, and how they are saved."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import altair as alt
import pandas as pd
import psutil
import vl_convert

from marl_pipeline.core.metrics import Metric
from marl_pipeline.report.print_style import for_print, legend_columns, title_lines
from marl_pipeline.report.settings import PlotSettings

PAGE_WIDTH = 1050  # px for a row of panels
# From Paul Tol's schemes, which are safe under colour blindness. Neighbours differ in lightness too, for grey print.
PALETTE = ["#004488", "#ddaa33", "#bb5566", "#000000", "#66ccee", "#117733"]
PALETTE += ["#ee7733", "#882255", "#bbcc33", "#aa4499", "#ffaabb", "#44aa99"]
DASHES = [[1, 0], [7, 2], [2, 2], [7, 2, 2, 2], [4, 4], [10, 2, 2, 2, 2, 2]]
SHAPES = ["circle", "square", "triangle-up", "diamond", "cross", "triangle-down", "triangle-left", "triangle-right"]
RENDERER_ADDRESS_SPACE = 96 * 2**30  # bytes, with room for the rest of the process
GREY = "#7a7a7a"
VEGA_LITE = "_".join(alt.SCHEMA_VERSION.split(".")[:2])

_STYLE = {
    "font": "Helvetica, Arial, sans-serif",
    "view": {"stroke": None},
    "axis": {
        "labelFontSize": 12,
        "titleFontSize": 13,
        "titleFontWeight": "normal",
        "gridColor": "#ececec",
        "tickCount": 6,
        "labelLimit": 260,
    },
    "axisQuantitative": {"labelOverlap": "greedy", "labelSeparation": 4},
    "legend": {"labelFontSize": 12, "title": None, "orient": "bottom", "symbolOpacity": 1, "labelLimit": 280},
    # No bold: with two font faces, the PDF writer orders them differently from run to run.
    "title": {"fontSize": 16, "fontWeight": "normal", "anchor": "start", "frame": "group", "subtitleColor": "#444"},
    "concat": {"spacing": 28},
}


def training_axis(unit: str) -> alt.X:
    title = {"episodes": "Training episodes", "steps": "Environment steps"}[unit]
    label = f"format(datum.value, '{',d' if unit == 'episodes' else '~s'}')"
    return alt.X("checkpoint:Q", title=title, axis=alt.Axis(labelExpr=label, tickCount=5))


@dataclass(frozen=True)
class Figure:
    name: str
    spec: dict[str, Any]
    caption: str

    @classmethod
    def of(cls, name: str, chart: Any, caption: str) -> "Figure":
        with alt.data_transformers.disable_max_rows():
            spec = chart.to_dict(validate=False)
        return cls(name, spec | {"config": _STYLE}, caption)

    def save(self, folder: Path, settings: PlotSettings) -> None:
        for suffix, content in self.files(settings).items():
            folder.mkdir(exist_ok=True)
            (folder / f"{self.name}.{suffix}").write_bytes(content)

    def files(self, settings: PlotSettings) -> dict[str, bytes]:
        if not settings.formats or why_undrawable():
            return {}
        svg = as_svg(self.spec) if settings.style == "screen" else for_print(self.spec, settings.style, as_svg)
        makers: dict[str, Callable[[], bytes]] = {
            "svg": svg.encode,
            "png": lambda: vl_convert.svg_to_png(svg, ppi=settings.dpi),
            "pdf": lambda: _in_fixed_order(vl_convert.svg_to_pdf(svg)),
        }
        return {suffix: makers[suffix]() for suffix in settings.formats}


def why_undrawable() -> str | None:
    """The renderer reserves far more address space than it uses, and kills the process if it cannot."""
    limit = psutil.Process().rlimit(psutil.RLIMIT_AS)[0] if hasattr(psutil, "RLIMIT_AS") else -1
    if not 0 <= limit < RENDERER_ADDRESS_SPACE:
        return None
    return (
        f"No figure was drawn: the renderer reserves up to {RENDERER_ADDRESS_SPACE / 2**30:.0f} GB of address space, "
        f"and `ulimit -v` allows {limit / 2**30:.0f} GB. Run `marl-pipeline stage plot track` without that limit."
    )


def as_svg(spec: dict[str, Any]) -> str:
    return vl_convert.vegalite_to_svg(json.dumps(spec), vl_version=VEGA_LITE)


def _in_fixed_order(pdf: bytes) -> bytes:
    """The PDF writer lists resources in a random order. Sorting those lines moves no object, so offsets hold."""
    entries = re.compile(rb"(?:^ +/[a-z]+\d+ \d+ 0 R\n)+", re.MULTILINE)
    return entries.sub(lambda found: b"".join(sorted(found[0].splitlines(keepends=True))), pdf)


@dataclass(frozen=True)
class Marks:
    """Each name has a dash and a shape beside its colour, so that none is told by colour alone."""

    key: str
    names: list[str]
    columns: int = 2  # of the legend
    colors: Mapping[str, str] = field(default_factory=dict)  # people's own
    order: Sequence[str] = ()  # all that the study shows, so that each looks the same in every figure

    @property
    def _places(self) -> list[int]:
        return list(map([*dict.fromkeys([*self.order, *self.names])].index, self.names))

    def color(self, symbols: bool = False) -> alt.Color:
        colors = [
            self.colors.get(name, PALETTE[place % len(PALETTE)])
            for place, name in zip(self._places, self.names, strict=True)
        ]
        lines: Any = (
            {} if symbols else {"symbolType": "stroke", "symbolStrokeWidth": 2, "symbolSize": 700, "clipHeight": 14}
        )
        return alt.Color(f"{self.key}:N", scale=self._scale(colors), legend=alt.Legend(columns=self.columns, **lines))

    def dash(self) -> alt.StrokeDash:
        dashes = [DASHES[(place + place // len(DASHES)) % len(DASHES)] for place in self._places]
        return alt.StrokeDash(f"{self.key}:N", scale=self._scale(dashes))

    def shape(self) -> alt.Shape:
        shapes = [SHAPES[place % len(SHAPES)] for place in self._places]
        return alt.Shape(f"{self.key}:N", scale=self._scale(shapes))

    def _scale(self, values: Sequence[Any]) -> alt.Scale:
        return alt.Scale(domain=self.names, range=values)


def colour(key: str, names: Sequence[str], columns: int = 2) -> alt.Color:
    """For lines that only need telling apart on a screen, such as seeds."""
    found = Marks(key, list(names), columns).color()
    return found if len(names) <= len(PALETTE) else found.scale(domain=list(names), scheme="tableau20")


def explorable(chart: Any, name: str) -> Any:
    """Drag to pan, and Shift-scroll to zoom: plain scrolling must still move the page."""
    return chart.add_params(alt.selection_interval(name=name, bind="scales", zoom="wheel![event.shiftKey]"))


def wrapped(title: str, width: int) -> str | list[str]:
    lines = title_lines(title, max(width // 8, 20))
    return lines if len(lines) > 1 else title


def scenario_title(scenario: str) -> str:
    """A density's name alone would not say what it is."""
    return f"Scenario: {scenario}"


def panels(
    charts: Mapping[str, Any], height: int | alt.Step = 260, inset: int = 70, most_columns: int = 3, key: str = ""
) -> Any:
    """Titled charts in rows, each with its own legend. `inset` is the room for an axis, and `key` explains marks."""
    columns = min(len(charts), most_columns)
    width = min(PAGE_WIDTH // columns - inset, 640)
    titled = [
        chart.properties(
            title=alt.Title(wrapped(title, width), subtitle=key or alt.Undefined), width=width, height=height
        )
        for title, chart in charts.items()
    ]
    own: Any = dict.fromkeys(("color", "strokeDash", "shape", "y"), "independent")
    return alt.concat(*titled, columns=columns).resolve_scale(**own)


class Variants(Protocol):
    plot: PlotSettings

    @property
    def scenarios(self) -> dict[str, list[str]]: ...

    @property
    def methods(self) -> list[str]: ...

    def label(self, name: str) -> str: ...


def marks_for(study: Variants, labels: list[str], width: int = PAGE_WIDTH) -> Marks:
    colors = {study.label(name): color for name, color in study.plot.colors.items()}
    return Marks("variant", labels, legend_columns(labels, min(width, 640), 6.5, 45), colors, study.methods)


def metric_axis(field: str, metric: Metric, title: str | None = None) -> alt.Y:
    axis = alt.Axis(format="~%") if metric.is_rate else alt.Axis()
    return alt.Y(f"{field}:Q", title=title, scale=alt.Scale(zero=False), axis=axis)


def by_metric(
    data: pd.DataFrame,
    metrics: Sequence[Metric],
    marks: Marks,
    draw: Callable[[alt.Chart, Marks, Metric], Any],
    height: int | alt.Step = 150,
    inset: int = 70,
) -> Any:
    """A small panel for each metric that has rows, with one legend. None if there are none."""
    rows = {metric: data[data["metric"] == metric.name].drop(columns="metric").round(6) for metric in metrics}
    charts = {metric.heading: draw(alt.Chart(own), marks, metric) for metric, own in rows.items() if len(own)}
    return panels(charts, height, inset).resolve_scale(color="shared") if charts else None


def by_scenario(
    study: Variants,
    data: pd.DataFrame,
    draw: Callable[[alt.Chart, Marks], Any],
    height: int | alt.Step = 260,
    inset: int = 70,
    key: str = "",
) -> Any:
    """A panel for each scenario, with marks for each of its variants."""
    charts, widest = {}, PAGE_WIDTH // min(len(study.scenarios), 3) - inset
    for index, (scenario, names) in enumerate(study.scenarios.items()):
        rows, marks = (
            data[data["variant"].isin(names)].round(6),
            marks_for(study, list(map(study.label, names)), widest),
        )
        chart = draw(alt.Chart(rows.assign(variant=rows["variant"].map(study.label))), marks)
        charts[scenario_title(scenario)] = chart if isinstance(height, alt.Step) else explorable(chart, f"zoom{index}")
    return panels(charts, height, inset, key=key)
