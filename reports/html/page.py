"""Puts the page together: sections, inlined assets and the policy that allows only those."""

import base64
import hashlib
from functools import cache
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from reports import wording
from reports.document import Report
from reports.html.fixes import rank_fixes
from reports.text import printable


def render_html(report: Report) -> str:
    style, script = _assets(".css"), _assets(".js")
    page = _environment().get_template("page.html")
    return page.render(
        report=report,
        fixes=rank_fixes(report.findings),
        style=Markup(style),
        script=Markup(script),
        policy=_content_security_policy(style, script),
    )


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("reports.html"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_as_text,
    )
    environment.globals["wording"] = wording
    environment.filters |= {"percent": wording.percent, "plural": wording.plural, "spaced": wording.spaced}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    return environment


def _as_text(value: object) -> object:
    """Runs on every value that a template prints, so that none can forget to."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _assets(suffix: str) -> str:
    folder = files("reports.html") / "assets"
    names = sorted(asset.name for asset in folder.iterdir() if asset.name.endswith(suffix))
    return "\n".join((folder / name).read_text(encoding="utf-8") for name in names)


def _content_security_policy(style: str, script: str) -> str:
    return (
        f"default-src 'none'; style-src {_hash_source(style)}; script-src {_hash_source(script)}; "
        "img-src data:; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )


def _hash_source(asset: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(asset.encode()).digest()).decode()}'"
