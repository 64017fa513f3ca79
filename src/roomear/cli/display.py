"""Messages, progress bars and tables."""

import sys
import threading
from collections.abc import Iterable, Mapping, Sequence
from itertools import batched
from typing import TYPE_CHECKING, Any, Self

from roomear.io.urls import redact_text

if TYPE_CHECKING:
    import rich.progress

BAR_DELAY_S = 0.7
ROWS_PER_TABLE = 500


def escape_control_characters(text: str) -> str:
    """Return `text` with each non-printable character as its escape sequence."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def print_message(message: str) -> None:
    """Print `message` to standard error, without URL secrets or control characters."""
    print(escape_control_characters(redact_text(message)), file=sys.stderr)


class ProgressBar:
    """A progress bar on standard error, if that is a terminal and the work outlasts a delay."""

    def __init__(self, label: str, total: float | None = None) -> None:
        self._state: dict[str, Any] = {"description": label, "total": total, "completed": 0}
        self._display: rich.progress.Progress | None = None
        self._timer = threading.Timer(BAR_DELAY_S, self._show)

    def _show(self) -> None:
        from rich import console, progress

        columns = (*progress.Progress.get_default_columns(), progress.TimeElapsedColumn())
        bar = progress.Progress(
            *columns,
            console=console.Console(stderr=True),
            transient=True,
            refresh_per_second=4,
            redirect_stdout=sys.stdout.isatty(),
        )
        bar.add_task(**self._state)
        bar.start()
        self._display = bar

    def update(self, **state: Any) -> None:
        """Set `completed`, `total` or `description`."""
        self._state |= state
        if self._display:
            self._display.update(self._display.task_ids[0], **self._state)

    def advance(self, *_: object) -> None:
        """Add one to `completed`."""
        self.update(completed=self._state["completed"] + 1)

    def __enter__(self) -> Self:
        if sys.stderr.isatty():
            self._timer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._timer.cancel()
        if self._timer.is_alive():
            self._timer.join()
        if self._display:
            self._display.stop()


def print_table(
    rows: Iterable[Mapping[str, Any]], left: Sequence[str] = (), title: str | None = None
) -> None:
    """Print `rows` under their keys. Columns in `left` align left; empty ones are omitted."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    console = Console(width=None if sys.stdout.isatty() else 200)
    for page in batched(rows, ROWS_PER_TABLE, strict=False):
        table = Table(
            box=box.SIMPLE_HEAD,
            pad_edge=False,
            collapse_padding=True,
            show_edge=False,
            title=title,
            title_justify="left",
        )
        names = [name for name in page[0] if any(row[name] not in (None, "") for row in page)]
        for name in names:
            table.add_column(
                Text(name),
                justify="left" if name in left else "right",
                overflow="fold",
                no_wrap=name not in left,
            )
        for row in page:
            table.add_row(
                *(
                    Text(escape_control_characters("" if row[name] is None else str(row[name])))
                    for name in names
                )
            )
        console.print(table)


def format_number(value: float | None, digits: int = 1) -> str:
    """Format `value` with `digits` decimals; None and NaN give an empty string."""
    return "" if value is None or value != value else f"{value:.{digits}f}"


def print_csv(rows: Iterable[Mapping[str, Any]], columns: Mapping[str, type]) -> None:
    """Write CSV to standard output."""
    from roomear.io.tables import write_csv

    sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    write_csv(sys.stdout, rows, columns)
    sys.stdout.flush()
