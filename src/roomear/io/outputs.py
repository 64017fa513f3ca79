"""The overwrite rule: without `force`, an output replaces only what roomear wrote.

Results, pages, plots, audio and models are recognized by their content. A corpus looks like any
other, so a hidden provenance record lists its sources and its files.
"""

import os
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

from roomear.errors import RoomearError
from roomear.io.filesystem import (
    PathLike,
    check_output_is_not_input,
    check_writable,
    get_canonical_path,
    get_fingerprint,
    path_exists,
    protected_paths,
    remove_file,
    wrap_write_errors,
)
from roomear.io.provenance import OutputCorpus, Provenance
from roomear.io.signatures import FileKind, has_signature
from roomear.io.tables import get_table_format
from roomear.io.urls import is_url, join_path, redact_url


def _refuse_output(path: PathLike, reason: str) -> NoReturn:
    raise RoomearError(f"{redact_url(path)} {reason}; choose another output, or use --force")


def check_output(
    output: PathLike,
    kind: FileKind,
    *,
    inputs: Collection[PathLike] = (),
    columns: Iterable[str] = (),
    force: bool = False,
) -> None:
    """Check, before a job starts, that it may write the file `output`.

    Args:
        output: A local path or a URL.
        kind: The kind of file. An existing file of this kind that roomear wrote may be replaced.
        inputs: The job's inputs, which are never replaced, even with `force`.
        columns: For a table, the names of its columns.
        force: Whether to replace any other file too.

    Raises:
        RoomearError: If `output` may not be replaced, cannot be written, or is a table with an
            unsupported extension.
    """
    path = os.fspath(output)
    if kind == "table":
        get_table_format(path)
    check_output_is_not_input(path, *inputs)
    check_writable(path)
    with wrap_write_errors(path):
        if force or not path_exists(path) or not get_fingerprint(path)[0]:
            return
        corpus = OutputCorpus(path, is_directory=False)
        if (record := corpus.read_record()) and record.files == corpus.scan_files():
            if not set(record.inputs) & set(corpus.make_relative(inputs)):
                _refuse_output(path, f"is a corpus that `roomear {record.command}` wrote")
        elif not has_signature(path, kind, columns):
            _refuse_output(path, f"exists, and is not a {kind} file as roomear wrote it")


def _check_provenance(
    corpus: OutputCorpus, previous: Provenance, current: Provenance, files: dict[str, str]
) -> None:
    if previous.command != current.command:
        _refuse_output(corpus.path, f"holds the output of `roomear {previous.command}`")
    if other_sources := set(previous.sources) - set(current.sources):
        source = min(other_sources)
        source = source if is_url(source) else os.path.normpath(join_path(corpus.path, source))
        _refuse_output(corpus.path, f"was made from another source, {source}")
    for name in sorted(files.keys() & previous.files.keys()):
        if files[name] != previous.files[name]:
            _refuse_output(corpus.get_file_path(name), "was modified after roomear wrote it")


@contextmanager
def claim_corpus(
    output: PathLike,
    command: str,
    sources: Collection[PathLike],
    *,
    is_directory: bool = True,
    inputs: Collection[PathLike] = (),
    force: bool = False,
    is_own_file: Callable[[str], bool] = lambda name: False,
    keep_file: Callable[[str], bool] = lambda name: False,
) -> Iterator[None]:
    """Check that a job may write a corpus, and record the files that it writes inside the block.

    The corpus must be absent or empty, or be the unmodified output of the same `command` for some
    or all of the same `sources`. When the block ends without an exception, files of the earlier
    run that were not rewritten are deleted. Files that the user added, and hidden files, stay.

    Args:
        output: A local path or a URL.
        command: The command's name, such as "segment".
        sources: The audio or manifests that the corpus is made from.
        is_directory: Whether the corpus is a directory or a single file.
        inputs: Other inputs, such as results. Neither they nor `sources` are ever replaced.
        force: Whether to write over anything else. No file of the user's is deleted.
        is_own_file: For an output without a record, such as one of release 0.2.0: whether the
            file with this relative path is an earlier run's. A single file has the path "".
        keep_file: Called after the block with the relative path of each file of the earlier run
            that was not rewritten: whether it is still valid, as with a job that resumes.

    Raises:
        RoomearError: If `output` may not be replaced, or cannot be written.
    """
    corpus = OutputCorpus(os.fspath(output), is_directory)
    check_output_is_not_input(output, *sources, *inputs)
    record = Provenance(command, corpus.make_relative(sources), corpus.make_relative(inputs))
    with wrap_write_errors(output):
        if path_exists(corpus.path, is_directory=not is_directory):
            raise OSError("it is not a directory" if is_directory else "it is a directory")
        is_new = not path_exists(corpus.path, is_directory=is_directory)
        before = corpus.scan_files()
        has_record = before and (is_directory or not is_own_file(""))
        previous = corpus.read_record() if has_record else None
        own_files = (
            previous.find_own_files(before) if previous else set(filter(is_own_file, before))
        )
        input_files = {name.replace(os.sep, "/") for name in record.sources + record.inputs}
        own_files -= input_files
        if previous and not force:
            _check_provenance(corpus, previous, record, before)
        if before.keys() - record.inputs and not (
            force or own_files or (previous and is_directory)
        ):
            _refuse_output(output, "exists, and roomear did not write it")
        record.foreign_files = sorted(before.keys() - own_files)
        corpus.write_record(record)
    names = input_files & before.keys() if force else record.foreign_files
    is_complete = False
    try:
        with protected_paths.set({get_canonical_path(corpus.get_file_path(n)) for n in names}):
            yield
        is_complete = True
    finally:
        with wrap_write_errors(output):
            after = corpus.scan_files()
            written = {name for name in after if after[name] != before.get(name)}
            unchanged = own_files & after.keys() - written
            stale = {name for name in unchanged if is_complete and not keep_file(name)}
            corpus.remove_files(stale)
            record.files = {name: after[name] for name in sorted(written | unchanged - stale)}
            record.foreign_files = None
            if current := record if written or is_complete else previous:
                corpus.write_record(current)
            else:
                remove_file(corpus.get_record_path())
                if is_new:
                    with suppress(OSError):
                        os.rmdir(corpus.path)
