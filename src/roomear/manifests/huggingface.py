"""The metadata of Hugging Face data sets: splits, the data set card and `save_to_disk` state."""

import copy
import json
import posixpath
import re
import secrets
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatch
from typing import Any

from roomear.errors import RoomearError
from roomear.io.filesystem import path_exists
from roomear.io.tables import ARROW_TYPES
from roomear.io.text import open_text, write_text_atomically
from roomear.io.urls import join_path, redact_url
from roomear.manifests.jsonlines import write_json

CARD_NAME = "README.md"
SPLIT_KEYWORDS = {
    "train": "train", "training": "train", "validation": "validation", "valid": "validation",
    "dev": "validation", "val": "validation", "test": "test", "testing": "test", "eval": "test",
    "evaluation": "test",
}  # fmt: skip
# `datasets` verifies these against the data, so a filtered copy must not have the source's.
SIZE_KEYS = ("splits", "download_size", "dataset_size", "size_in_bytes", "download_checksums")

SHARD_NAME = re.compile(r"(?:(.+)-)?\d{4,}-of-\d{4,}.*")
_FRONT_MATTER = re.compile(r"\s*---\r?\n(.*?)\r?\n---", re.DOTALL)


def infer_split(relative_path: str) -> str | None:
    """Return the split of a data file from its path in a data set, as `datasets` would."""
    directory, name = posixpath.split(relative_path)
    shard = SHARD_NAME.fullmatch(name)
    if shard and directory and name.endswith(".arrow"):  # `DatasetDict.save_to_disk`
        return posixpath.basename(directory)
    prefix = shard and shard[1]
    if prefix and prefix not in ("data", "shard") and not _find_split_keyword(directory):
        return prefix if "-" not in prefix else _find_split_keyword(prefix)
    return _find_split_keyword(relative_path)


def _find_split_keyword(path: str) -> str | None:
    words = re.split(r"[-._ 0-9/]+", path.lower())
    return next((SPLIT_KEYWORDS[word] for word in words if word in SPLIT_KEYWORDS), None)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


def _list_objects(value: Any) -> list[dict[str, Any]]:
    return [item for item in _as_list(value) if isinstance(item, dict)]


def _matches(data_files: Any, relative_path: str) -> bool:
    patterns = _as_list(data_files.get("path") if isinstance(data_files, dict) else data_files)
    return any(
        fnmatch(relative_path, "*" + str(pattern).removeprefix("./").replace("**/", "*"))
        for pattern in patterns
    )


def _remove_emptied_patterns(
    data_files: list[Any], removed: Collection[str], kept: Collection[str]
) -> list[Any]:
    """Return `data_files` without the splits and patterns that match only `removed` files."""
    result = []
    for files in data_files:
        if any(_matches(files, p) for p in kept) or not any(_matches(files, p) for p in removed):
            if isinstance(files, dict) and isinstance(files.get("path"), list):
                files["path"] = _remove_emptied_patterns(files["path"], removed, kept)
            result.append(files)
    return result


def _update_card_info(info: dict[str, Any], added_columns: Mapping[str, type]) -> None:
    for key in SIZE_KEYS:
        info.pop(key, None)
    if features := _list_objects(info.get("features")):
        added = [{"name": name, "dtype": ARROW_TYPES[kind]} for name, kind in added_columns.items()]
        info["features"] = [f for f in features if f.get("name") not in added_columns] + added


class DatasetCard:
    """The README.md of the data set in `directory`, if it has one."""

    def __init__(self, directory: str) -> None:
        self._text: str | None = None
        self._metadata: dict[str, Any] = {}
        if path_exists(path := join_path(directory, CARD_NAME)):
            with suppress(RoomearError), open_text(path) as file:
                self._text = file.read()
        if front_matter := _FRONT_MATTER.match(self._text or ""):
            import yaml

            with suppress(yaml.YAMLError):
                if isinstance(metadata := yaml.safe_load(front_matter[1]), dict):
                    self._metadata, self._text = metadata, front_matter.string[front_matter.end() :]

    def find_split(self, relative_path: str) -> str | None:
        """Return the split of a data file from the card's `configs`, or else from its path."""
        for config in _list_objects(self._metadata.get("configs")):
            for files in _list_objects(config.get("data_files")):
                if files.get("split") and _matches(files, relative_path):
                    return str(files["split"])
        return infer_split(relative_path)

    def write(
        self,
        directory: str,
        removed: Collection[str],
        kept: Collection[str],
        added_columns: Mapping[str, type],
    ) -> None:
        """Write the card of a copy that has the data files `kept`, and lacks those `removed`."""
        if self._text is None:
            return
        metadata = copy.deepcopy(self._metadata)
        for info in _list_objects(metadata.get("dataset_info")):
            _update_card_info(info, added_columns)
        for config in _list_objects(metadata.get("configs")):
            if data_files := _as_list(config.get("data_files")):
                config["data_files"] = _remove_emptied_patterns(data_files, removed, kept)
        if configs := _list_objects(metadata.get("configs")):
            metadata["configs"] = [config for config in configs if config.get("data_files") != []]
        with write_text_atomically(join_path(directory, CARD_NAME)) as text:
            if metadata:
                import yaml

                front_matter = yaml.safe_dump(metadata, allow_unicode=True, sort_keys=False)
                text.write(f"---\n{front_matter}---")
            text.write(self._text)


def _read_json_object(path: str) -> dict[str, Any]:
    with open_text(path) as text:
        try:
            return dict(json.load(text))
        except (ValueError, TypeError) as error:
            raise RoomearError(f"{redact_url(path)} is not a JSON object: {error}") from error


def list_saved_shards(directory: str, state_path: str) -> Iterator[str]:
    """Yield the Arrow files that a `save_to_disk` state file lists, relative to `directory`."""
    for file in _list_objects(
        _read_json_object(join_path(directory, state_path)).get("_data_files")
    ):
        if name := posixpath.basename(str(file.get("filename", ""))):
            yield posixpath.join(posixpath.dirname(state_path), name)


def write_saved_metadata(
    source: str, output: str, kept: Collection[str], added_columns: Mapping[str, type]
) -> None:
    """Write the JSON files of a `save_to_disk` copy that has the Arrow files `kept`."""
    subdirectories = {posixpath.dirname(path) for path in kept if path.endswith(".arrow")}

    def read(name: str) -> dict[str, Any] | None:
        return _read_json_object(path) if path_exists(path := join_path(source, name)) else None

    for subdirectory in subdirectories:
        if state := read(name := posixpath.join(subdirectory, "state.json")):
            state["_data_files"] = [
                file
                for file in state["_data_files"]
                if posixpath.join(subdirectory, file["filename"]) in kept
            ]
            state["_fingerprint"] = secrets.token_hex(8)  # `datasets` keys its caches by this
            write_json(join_path(output, name), state)
        if info := read(name := posixpath.join(subdirectory, "dataset_info.json")):
            info = {key: value for key, value in info.items() if key not in SIZE_KEYS}
            for column, kind in added_columns.items() if info.get("features") else ():
                info["features"][column] = {"dtype": ARROW_TYPES[kind], "_type": "Value"}
            write_json(join_path(output, name), info)
    for parent in {posixpath.dirname(subdirectory) for subdirectory in subdirectories}:
        if splits := read(name := posixpath.join(parent, "dataset_dict.json")):
            splits["splits"] = [
                s for s in splits["splits"] if posixpath.join(parent, s) in subdirectories
            ]
            write_json(join_path(output, name), splits)
