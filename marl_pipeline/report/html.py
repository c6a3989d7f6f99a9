"""A page as one HTML file that needs no network."""

import base64
import re
from pathlib import Path
from typing import Any

import jinja2
import vl_convert
from markupsafe import Markup

from marl_pipeline.report.charts import VEGA_LITE, why_undrawable


def write_html(path: Path, template: str, **content: Any) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("marl_pipeline.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda file: base64.b64encode(file.read_bytes()).decode()
    environment.filters["parts"] = lambda cell: re.split(r" (?=[(\[])", cell)  # a number, and then its interval
    undrawn = why_undrawable()
    vega = "" if undrawn else Markup(vl_convert.javascript_bundle(vl_version=VEGA_LITE))  # type: ignore[call-arg]
    path.write_bytes(environment.get_template(template).render(vega=vega, undrawn=undrawn, **content).encode())
