"""`roomear models`."""

from typing import TYPE_CHECKING

import click

from roomear.cli.display import print_table

if TYPE_CHECKING:
    from roomear.model_file import ModelFile

DESIGN_SOURCES = {"roomear": "roomear", "large": "roomear", "nira": "Parada et al. 2014"}
OUTPUT_LABELS = {
    "c50_db": "C50",
    "c50_1000_db": "octaves",
    "t60_s": "T60",
    "drr_db": "DRR",
    "snr_db": "SNR",
    "sti": "STI",
    "c50_sigma_db": "intervals",
}


def _format_table_row(name: str, model: ModelFile) -> dict[str, str]:
    return {
        "name": name,
        "in results": model.name,
        "design": DESIGN_SOURCES.get(model.arch, "Gamper 2020"),
        "estimates": ", ".join(text for key, text in OUTPUT_LABELS.items() if key in model.outputs),
        "kB": str(len(model.content) // 1000),
    }


@click.command()
def models() -> None:
    """List the bundled models, which --model takes by name.

    Example: roomear models
    """
    from roomear.model_file import ModelFile, list_bundled_models

    rows = (_format_table_row(name, ModelFile(name)) for name in list_bundled_models())
    print_table(rows, left=("name", "in results", "design", "estimates"))
