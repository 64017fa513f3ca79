"""HTML pages from the jinja2 templates in `templates/`. Every value is escaped and redacted."""

import math
from collections.abc import Sequence
from functools import cache

import jinja2
from markupsafe import Markup

from roomear.errors import require_extra
from roomear.io.filesystem import PathLike
from roomear.io.outputs import check_output
from roomear.io.text import write_text_atomically
from roomear.io.urls import redact_text


def _format_number(value: float | None, digits: int = 1) -> str:
    """Format `value` with thousands separators; None and NaN become a dash."""
    if value is None or math.isnan(value):
        return "\N{EN DASH}"
    return f"{value:z,.{digits}f}".replace("-", "\N{MINUS SIGN}")


def _redact_value(value: object) -> object:
    """Remove URL secrets from any text that a template prints, whatever release stored it."""
    return redact_text(value) if isinstance(value, str) and not isinstance(value, Markup) else value


@cache
def _get_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("roomear.report"),
        autoescape=True,
        finalize=_redact_value,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = _format_number
    return environment


def render_page(template_name: str, *, title: str, **context: object) -> str:
    """Render a page that has no script and fetches nothing.

    Args:
        template_name: A file in `templates/` that extends `base.html`.
        title: The page's heading.
        context: The template's variables.

    Returns:
        The HTML document.
    """
    return _get_environment().get_template(template_name).render(title=title, **context)


def check_page_output(output: PathLike, inputs: Sequence[PathLike], *, force: bool) -> None:
    """Raise, ahead of the work, unless plots can be drawn and `output` may be written."""
    require_extra("plot")
    check_output(output, "page", inputs=inputs, force=force)


def write_page(output: PathLike, page: str) -> None:
    """Write the HTML document `page` to `output`, atomically."""
    with write_text_atomically(output) as file:
        file.write(page)
