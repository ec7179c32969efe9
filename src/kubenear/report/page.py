"""Pages that need nothing else. Names reach them only as escaped text or as JSON data."""

import base64
import hashlib
from importlib.resources import files
from typing import Any

from jinja2 import Environment, StrictUndefined

from kubenear.model.diagnostic import counted, level_noun, plural
from kubenear.report.layout import safe


def _asset(name: str) -> str:
    return files(__package__).joinpath("assets", name).read_text("utf-8")


def _permit(code: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()}'" if code else "'none'"


def render(name: str, scripted: bool, helpers: dict[str, Any], **values: Any) -> bytes:
    """The template of that name, with its style and its script inside it. The browser is told to load no other."""
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"noun": level_noun, "plural": plural, "counted": counted, "text": safe} | helpers
    environment.globals |= helpers
    style, script = _asset(f"{name}.css"), _asset(f"{name}.js") if scripted else ""
    policy = f"default-src 'none'; style-src {_permit(style)}; script-src {_permit(script)}; base-uri 'none'"
    page = environment.from_string(_asset(f"{name}.html")).render(style=style, script=script, policy=policy, **values)
    return page.encode(errors="replace")
