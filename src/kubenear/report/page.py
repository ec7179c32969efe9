"""Self-contained HTML pages. Names reach them only as escaped text or as JSON data."""

import base64
import hashlib
from importlib.resources import files
from typing import Any

from jinja2 import Environment, StrictUndefined

from kubenear.model.diagnostic import counted, level_noun, plural
from kubenear.report.layout import safe


def _asset(name: str) -> str:
    return files(__package__).joinpath("assets", name).read_text("utf-8")


def _allowed_source(code: str) -> str:
    """The Content-Security-Policy source that allows exactly this inline code."""
    if not code:
        return "'none'"
    return f"'sha256-{base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()}'"


def render(name: str, scripted: bool, helpers: dict[str, Any], extra_style: str = "", **values: Any) -> bytes:
    """The template of that name, with its style and its script inside it. Its policy lets the browser load no other."""
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"noun": level_noun, "plural": plural, "counted": counted, "text": safe} | helpers
    environment.globals |= helpers
    style = _asset(f"{name}.css") + extra_style
    script = _asset(f"{name}.js") if scripted else ""
    sources = f"style-src {_allowed_source(style)}; script-src {_allowed_source(script)}"
    policy = f"default-src 'none'; {sources}; base-uri 'none'"
    page = environment.from_string(_asset(f"{name}.html")).render(style=style, script=script, policy=policy, **values)
    return page.encode(errors="replace")
