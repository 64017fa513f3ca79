"""Options and messages that the per-file jobs `estimate` and `segment` share."""

from roomear.cli.display import print_message
from roomear.cli.options import option

MAX_PRINTED_ERRORS = 20

audio_column = option(
    "--audio-column", metavar="COLUMN", help="The audio column, if a data set has several."
)
rttm = option(
    "--rttm",
    metavar="FILE_OR_DIR",
    help="A diarizer's turns. Only speech within them is used, and overlap is left out.",
)


class ErrorPrinter:
    """Prints the first `MAX_PRINTED_ERRORS` errors of a job, and counts the rest."""

    def __init__(self) -> None:
        self._count = 0

    def __call__(self, file: str | None, message: str | None) -> None:
        """Report that `file` failed with `message`."""
        self._count += 1
        if self._count <= MAX_PRINTED_ERRORS:
            print_message(f"{file}: {message}")
        elif self._count == MAX_PRINTED_ERRORS + 1:
            print_message("further errors are not printed")


def print_file_counts(resumed_count: int, skipped_count: int) -> None:
    """Print how many files a job did not have to process."""
    if resumed_count:
        print_message(f"{resumed_count} file(s) were unchanged, and their earlier rows were kept")
    if skipped_count:
        print_message(f"skipped {skipped_count} file(s) without an audio or video extension")
