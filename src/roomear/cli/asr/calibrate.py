"""`roomear asr calibrate`, which needs no extra."""

import json
import sys
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from roomear.cli import options
from roomear.cli.display import ProgressBar, format_number, print_csv, print_message, print_table
from roomear.cli.options import option

if TYPE_CHECKING:
    from roomear.asr.calibration import Calibration, Prediction

SKIP_CAUSES = {
    "without_row": "no row in the results",
    "without_hypothesis": "no hypothesis",
    "without_words": "no words",
    "without_estimate": "no estimate",
}


def _list_warnings(result: Calibration) -> Iterator[str]:
    for name, count in asdict(result.skipped).items():
        if count:
            yield f"references left out with {SKIP_CAUSES[name]}: {count:,}"
    if result.capped_count:
        yield f"utterances with more errors than words, fitted as 100%: {result.capped_count:,}"
    if result.prediction and (count := result.prediction.extrapolated_count):
        yield f"predicted rows outside the fitted C50 or SNR range: {count:,}"
    if result.prediction and result.prediction.has_other_estimator:
        yield "the predicted rows were estimated with another --model than the fitted ones"


def _describe_fit(result: Calibration) -> Iterator[str]:
    fit, model = result.cross_validation, result.model
    yield f"WER {result.wer:.1f}% in {result.utterance_count} utterances, {result.word_count} words"
    yield (
        f"Cross-validated fit to C50 and SNR: correlation {fit.correlation:.2f}, "
        f"R2 {fit.r_squared:.2f}, "
        f"RMSE {fit.rmse:.1f} points ({fit.constant_rmse:.1f} for a constant)"
    )
    snr = f", SNR {model.median_snr_db:.0f} dB" if len(set(model.snr_range_db)) > 1 else ""
    yield f"Clear speech (C50 {model.clear_c50_db:.1f} dB{snr}) has WER {result.clear_wer:.1f}%"
    lowest = f"{model.c50_range_db[0]:.1f}"
    if result.doubling_c50_db is None:
        yield f"Errors do not double down to the lowest C50, {lowest} dB"
    else:
        low, high = (format_number(x) or f"under {lowest}" for x in result.doubling_interval_db)
        yield f"Errors double below a C50 of {result.doubling_c50_db:.1f} dB (90%: {low} to {high})"
    if result.prediction and result.prediction.expected_wer is not None:
        row_count = len(result.prediction.table)
        yield f"Expected WER of {row_count:,} rows: {result.prediction.expected_wer:.1f}%"


def _print_bins(result: Calibration) -> None:
    print_table(
        {
            "C50 from": format_number(item.from_db, 0),
            "to": format_number(item.to_db, 0),
            "utterances": item.utterance_count,
            "WER": format_number(item.wer),
            "cross-validated": format_number(item.predicted_wer),
        }
        for item in result.cross_validation.bins
    )


def _print_rows(prediction: Prediction) -> None:
    rows = (row for batch in prediction.table.to_batches() for row in batch.to_pylist())
    if not sys.stdout.isatty():
        print_csv(rows, dict.fromkeys(prediction.table.column_names, object))
        return
    cells = (
        {
            "utterance": row["id"] or row["file"],
            "C50": format_number(row["c50_db"]),
            "SNR": format_number(row["snr_db"]),
            "expected WER": format_number(row["expected_wer"]),
        }
        for row in rows
    )
    print_table(cells, left=("utterance",))


@click.command()
@click.argument("results")
@option("--ref", "references", metavar="TEXT", required=True, help="The true transcripts.")
@option("--hyp", "hypotheses", metavar="TEXT", required=True, help="Your recognizer's transcripts.")
@option("--predict", metavar="OTHER_RESULTS", help="Add the column expected_wer to these results.")
@options.output_option(
    "Write the rows with expected_wer to a .csv, .jsonl or .parquet file.", required=False
)
@option("--json", "as_json", is_flag=True, help="Print the fit as JSON.")
@options.force
def calibrate(*, as_json: bool, **settings: Any) -> None:
    """Fit your recognizer's word errors to C50 and SNR, and find the C50 below which they double.

    RESULTS comes from `roomear estimate`. Each TEXT is Kaldi's `text`, a .trn file, a .csv or .tsv
    table, or JSON Lines, keyed by utterance id or by file.

    Example: roomear asr calibrate dev.csv --ref dev/text --hyp hyp.txt --predict new.csv -o wer.csv
    """
    from roomear.asr.calibration import CalibrationConfig, calibrate_wer

    config = CalibrationConfig(**settings)
    with ProgressBar("fitting") as bar:
        result = calibrate_wer(config, lambda done, total: bar.update(completed=done, total=total))
    if as_json:
        click.echo(json.dumps(result.to_dict(), indent=2))
    elif result.prediction and not config.output:
        _print_rows(result.prediction)
        for line in _describe_fit(result):
            print_message(line)
    else:
        click.echo("\n".join(_describe_fit(result)) + "\n")
        _print_bins(result)
    for warning in _list_warnings(result):
        print_message(f"note: {warning}")
