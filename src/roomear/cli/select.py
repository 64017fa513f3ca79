"""`roomear select`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from roomear.cli import jobs, options
from roomear.cli.display import ProgressBar, print_message
from roomear.cli.limits import add_limit_options
from roomear.cli.options import option
from roomear.errors import RoomearError

if TYPE_CHECKING:
    from roomear.corpus.selection import SelectionConfig, SelectionResult


def _print_result(result: SelectionResult, config: SelectionConfig) -> None:
    counts, hours = dict(result.counts), result.hours
    total_count, unit = sum(counts.values()), "entries" if config.manifest else "rows"
    print_message(
        f"kept {counts.pop('kept')} of {total_count} {unit}: "
        f"{hours['kept']:.3f} of {sum(hours.values()):.3f} hours"
    )
    for reason in sorted(counts, key=lambda reason: -counts[reason]):
        print_message(f"  dropped {counts[reason]} ({hours[reason]:.3f} hours): {reason}")
    thresholds = {"--min-c50": result.min_c50_db, "--min-snr": result.min_snr_db}
    if flags := [f"{flag} {value:g}" for flag, value in thresholds.items() if value is not None]:
        flags += ["--lower-bound"] * config.limits.lower_bound
        print_message(f"implied thresholds: {' '.join(flags)}")


@click.command()
@click.argument("results")
@options.output_option("A table of the passing rows or, with --from, the filtered copy.")
@option(
    "--from",
    "manifests",
    metavar="MANIFEST",
    multiple=True,
    help="Copy the passing entries of this manifest or data set, in its own layout.",
)
@add_limit_options
@option(
    "--keep-hours",
    metavar="N",
    type=float,
    help="Keep the best N hours that pass, ranked by the lower of C50 and SNR.",
)
@option("--annotate", is_flag=True, help="With --from, add the estimates as columns.")
@jobs.audio_column
@option(
    "--match-ids",
    is_flag=True,
    help="With --from, match by id and file name alone, for a corpus that has been moved.",
)
@options.force
def select(*, manifests: Sequence[str], **arguments: Any) -> None:
    """Keep the audio whose estimates are within limits.

    An entry of a manifest is kept if all its channels and windows that have speech pass.

    Example: roomear select results.csv --min-c50 25 --min-snr 20 --from data/train -o data/clear
    """
    from roomear.corpus.selection import SelectionConfig, select_corpus

    if len(manifests) > 1:
        raise RoomearError(
            f"--from was given {len(manifests)} times, but -o holds one corpus; run select once "
            "for each, or name the directory of a sharded data set"
        )
    config = SelectionConfig(manifest=manifests[0] if manifests else None, **arguments)
    with ProgressBar("selecting") as bar:
        result = select_corpus(config, lambda done, total: bar.update(completed=done, total=total))
    _print_result(result, config)
