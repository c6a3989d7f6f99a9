"""What all figures share: their size, colours and style, and how they are saved."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import altair as alt
import pandas as pd
import vl_convert

PAGE_WIDTH = 1050  # px for a row of panels
# Okabe and Ito's colours, which people with any common colour blindness can tell apart.
PALETTE = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"]
GREY = "#7a7a7a"
EPISODES = alt.X("checkpoint:Q", title="Training episodes", axis=alt.Axis(format=",d", tickCount=5))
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
    },
    "legend": {"labelFontSize": 12, "title": None, "orient": "bottom", "symbolOpacity": 1, "labelLimit": 280},
    # No bold: with two font faces, the PDF writer orders them differently from run to run.
    "title": {"fontSize": 16, "fontWeight": "normal", "anchor": "start", "frame": "group"},
    "concat": {"spacing": 28},
}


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

    def save(self, folder: Path, formats: Sequence[str], dpi: int) -> None:
        if not formats:
            return
        svg = vl_convert.vegalite_to_svg(json.dumps(self.spec), vl_version=VEGA_LITE)
        makers: dict[str, Callable[[], bytes]] = {
            "svg": svg.encode,
            "png": lambda: vl_convert.svg_to_png(svg, ppi=dpi),
            "pdf": lambda: _in_fixed_order(vl_convert.svg_to_pdf(svg)),
        }
        folder.mkdir(exist_ok=True)
        for suffix in formats:
            (folder / f"{self.name}.{suffix}").write_bytes(makers[suffix]())


def _in_fixed_order(pdf: bytes) -> bytes:
    """The PDF writer lists resources in a random order. Sorting those lines moves no object, so offsets hold."""
    entries = re.compile(rb"(?:^ +/[a-z]+\d+ \d+ 0 R\n)+", re.MULTILINE)
    return entries.sub(lambda found: b"".join(sorted(found[0].splitlines(keepends=True))), pdf)


def colour(field: str, names: Sequence[str], columns: int = 2) -> alt.Color:
    palette = {"range": PALETTE} if len(names) <= len(PALETTE) else {"scheme": "tableau20"}
    scale = alt.Scale(domain=list(names), **palette)
    return alt.Color(
        f"{field}:N", scale=scale, legend=alt.Legend(columns=columns, symbolType="stroke", symbolStrokeWidth=3)
    )


def explorable(chart: Any, name: str) -> Any:
    """Drag to pan, and Shift-scroll to zoom: plain scrolling must still move the page."""
    return chart.add_params(alt.selection_interval(name=name, bind="scales", zoom="wheel![event.shiftKey]"))


def panels(charts: Mapping[str, Any], height: int = 260, inset: int = 70) -> Any:
    """Titled charts, up to three to a row, each with its own legend."""
    columns = min(len(charts), 3)
    width = min(PAGE_WIDTH // columns - inset, 640)
    titled = [chart.properties(title=title, width=width, height=height) for title, chart in charts.items()]
    return alt.concat(*titled, columns=columns).resolve_scale(color="independent", y="independent")


def by_scenario(
    scenarios: Mapping[str, list[str]], data: pd.DataFrame, draw: Callable[[alt.Chart, alt.Color], Any]
) -> Any:
    """A panel for each scenario, with a colour for each of its variants."""
    charts = {}
    for index, (scenario, names) in enumerate(scenarios.items()):
        base = alt.Chart(data[data["variant"].isin(names)].round(6))
        charts[scenario] = explorable(draw(base, colour("variant", names)), f"zoom{index}")
    return panels(charts)
