"""`roomear evaluate`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from roomear.cli import options
from roomear.cli.display import ProgressBar, format_number, print_table
from roomear.cli.options import option

if TYPE_CHECKING:
    from roomear.evaluation.anova import Effect
    from roomear.evaluation.metrics import Score

GROUP_HEADINGS = {"snr": "SNR in dB", "noise": "noise", "c50": "true C50 in dB"}


def _format_score(score: Score) -> dict[str, object]:
    digits = 3 if score.figure == "sti" else 2
    bounds = (format_number(bound, digits) for bound in (score.rmse_low, score.rmse_high))
    return {
        "parameter": score.figure,
        "model": score.model,
        "clips": score.clips,
        "RMSE": format_number(score.rmse, digits),
        "95% interval": " to ".join(filter(None, bounds)),
        "MAE": format_number(score.mae, digits),
        "bias": format_number(score.bias, digits),
        "Pearson": format_number(score.pearson, 3),
        "90% covers": format_number(score.coverage, 2),
        "unanswered": score.unanswered or None,
    }


def _print_scores(scores: Sequence[Score], label: str) -> None:
    overall = (_format_score(score) for score in scores if score.by == "all")
    print_table(overall, left=("parameter", "model"), title=f"Overall, with {label} C50")
    for by, heading in GROUP_HEADINGS.items():
        rows: dict[str, dict[str, object]] = {}
        for score in (score for score in scores if score.by == by):
            coverage = "" if score.coverage is None else f" ({score.coverage:.0%})"
            row = rows.setdefault(score.group, {heading: score.group, "clips": score.clips})
            row[score.model] = format_number(score.rmse, 2) + coverage
        print_table(rows.values(), title="\nC50 RMSE (and coverage)")


def _print_effects(effects: Sequence[Effect]) -> None:
    rows = (
        {
            "factor": effect.factor,
            "mean RMSE": ", ".join(
                f"{level}: {sum(rmses) / len(rmses):.2f}" for level, rmses in effect.rmses.items()
            ),
            "ANOVA": f"F{effect.degrees_of_freedom} = {effect.f_statistic:.1f}",
            "p": format_number(effect.p_value, 3),
            "differ by Tukey's HSD": ", ".join(map("/".join, effect.differing_pairs)) or "none",
        }
        for effect in effects
    )
    print_table(
        rows,
        left=("factor", "mean RMSE", "differ by Tukey's HSD"),
        title="\nGamper's models: one RMSE for each model, noise and SNR",
    )


@click.command()
@click.argument("test_set", metavar="SET")
@option(
    "--model",
    "models",
    metavar="NAME_OR_PATH",
    multiple=True,
    help="A model, `gamper` for those eight, or `all`. Repeatable.",
)
@options.table_output
@option("--plots", metavar="DIR", help="Write plots to this directory.")
@option(
    "--rirs",
    metavar="PATH",
    help="The directory of the set's responses, to measure octave, STI and full-band targets.",
)
@option(
    "--label",
    type=click.Choice(["speech-band", "full-band"]),
    help="Which C50 is the target; by default speech-band, and for ACE full-band.",
)
@options.jobs
@options.force
def evaluate(**settings: Any) -> None:
    """Score models on a test set, beside a dummy that returns the mean.

    SET is a directory with truth.csv, as `simulate` writes it, or the ACE corpus.

    Example: roomear evaluate data/reverberant --model default --model mel128 --plots plots/
    """
    from roomear.evaluation.runner import EvaluationConfig, evaluate_models

    with ProgressBar("estimating") as bar:
        result = evaluate_models(
            EvaluationConfig(**settings),
            lambda completed, total: bar.update(completed=completed, total=total),
        )
    _print_scores(result.scores, "full-band" if result.is_full_band else "speech-band")
    _print_effects(result.effects)
