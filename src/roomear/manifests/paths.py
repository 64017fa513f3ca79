"""Resolving the relative paths in a manifest, and rewriting them for a copy of it."""

import os
import posixpath
import re
from functools import lru_cache

from roomear.io.urls import is_url, join_path, redact_url, split_query
from roomear.manifests.segment import AudioSegment

DIRECTORY_CACHE_SIZE = 4096
RECIPE_DATA_DIRECTORIES = ("data", "dump")  # Kaldi, icefall and ESPnet keep manifests below these

_DATA_ROOT_PLACEHOLDER = re.compile(r"(?:\$?\{\w+\}|\$\w+)/")  # SpeechBrain's `{data_root}/`


def get_file_name(path: str) -> str:
    """Return the last component of a local path, or of a URL's path."""
    return os.path.basename(split_query(path)[0])


def get_parent(path: str) -> str:
    """Return the directory of a local path or a URL. A URL keeps its query."""
    base, query = split_query(path)
    return os.path.dirname(base) + query


def get_sibling(path: str, name: str) -> str:
    """Return the path of the file `name` in the directory of `path`."""
    return join_path(get_parent(path), name)


def get_extension(path: str) -> str:
    """Return the lower-case extension of `path`, ignoring .gz and a URL's query."""
    return os.path.splitext(get_file_name(path).lower().removesuffix(".gz"))[1]


def resolve_path(path: str, manifest: str) -> str:
    """Return `path` relative to the directory of `manifest`, unless it is absolute or a URL."""
    if is_url(path) or os.path.isabs(path):
        return path
    if not is_url(manifest):
        return os.path.join(os.path.dirname(manifest), path.removeprefix("./"))
    scheme, directory = split_query(get_parent(manifest))[0].split("://", 1)
    host, _, directory = directory.partition("/")
    return f"{scheme}://{host}{posixpath.normpath(posixpath.join('/', directory, path))}"


def _list_recipe_directories(directory: str) -> list[str]:
    """Return the ancestors of a manifest's `directory` from which a recipe may have been run."""
    ancestors = [os.path.abspath(directory)]
    while (parent := os.path.dirname(ancestors[-1])) != ancestors[-1]:
        ancestors.append(parent)
    data_directories = (a for a in ancestors if os.path.basename(a) in RECIPE_DATA_DIRECTORIES)
    candidates = [*map(os.path.dirname, data_directories)][:1] + ancestors[1:3]
    return candidates if os.path.isabs(directory) else list(map(os.path.relpath, candidates))


class PathResolver:
    """Finds the files that one manifest refers to.

    A relative path is tried from the manifest's directory, from the working directory and, if it
    has a directory component, from the recipe directory. The first existing file is used.

    Args:
        manifest: The manifest's path or URL.
        audio_subdirectory: A directory beside the manifest that is tried first, such as "clips".
    """

    def __init__(self, manifest: str, audio_subdirectory: str = "") -> None:
        self.manifest = manifest
        self._subdirectory = audio_subdirectory
        self._find_prefixes = lru_cache(DIRECTORY_CACHE_SIZE)(self._find_prefixes_uncached)
        self._is_remote = is_url(manifest)
        directory = os.path.dirname(manifest)
        first = [os.path.join(directory, audio_subdirectory)] if audio_subdirectory else []
        self._bases = [*first, directory, ""]
        self._recipe_bases = [] if self._is_remote else _list_recipe_directories(directory)

    def _find_prefixes_uncached(self, directory: str, includes_recipe: bool) -> list[str]:
        """Return the distinct bases that contain `directory`, each with a trailing separator."""
        bases: dict[str, str] = {}
        for base in self._bases + self._recipe_bases * includes_recipe:
            if os.path.isdir(candidate := os.path.join(base, directory) or "."):
                bases.setdefault(os.path.realpath(candidate), base)
        return [os.path.join(base, "") for base in bases.values() or self._bases[:1]]

    def resolve(self, path: str) -> tuple[str, str | None]:
        """Return the file that `path` refers to, and a warning if another file matches too."""
        if path.startswith("~"):
            path = os.path.expanduser(path)
        if os.path.isabs(path) or ("://" in path and is_url(path)):
            return path, None
        placeholder = _DATA_ROOT_PLACEHOLDER.match(path)
        path = path[placeholder.end() :] if placeholder else path.removeprefix("./")
        if self._is_remote:
            return resolve_path(posixpath.join(self._subdirectory, path), self.manifest), None
        directory = path.rpartition("/")[0]
        prefixes = self._find_prefixes(directory, bool(directory or placeholder))
        if len(prefixes) == 1 and "\\" not in path:  # The usual case needs no `stat` of the file.
            return prefixes[0] + path, None
        candidates = [prefix + path for prefix in prefixes]
        if not (files := list(filter(os.path.exists, candidates))):
            is_windows_path = "\\" in path
            return (
                self.resolve(path.replace("\\", "/")) if is_windows_path else (candidates[0], None)
            )
        if others := [file for file in files[1:] if not os.path.samefile(file, files[0])]:
            other = os.path.join(".", others[0])
            return files[0], f"the path {path} also matches {other}, which was not read"
        return files[0], None

    def create_segment(self, path: str) -> AudioSegment:
        """Return a segment for the whole file that `path` refers to."""
        if "\0" in path:
            return AudioSegment(self.manifest, error=f"the path {path!r} has a NUL character")
        file, warning = self.resolve(path)
        return AudioSegment(file, warning=warning)


class PathRelocator:
    """Rewrites the paths of a manifest for its copy at `output`."""

    def __init__(self, resolver: PathResolver, output: str) -> None:
        self._resolver = resolver
        self._output = output
        self._relocate_directory = lru_cache(DIRECTORY_CACHE_SIZE)(
            self._relocate_directory_uncached
        )
        directories = (split_query(get_parent(path))[0] for path in (resolver.manifest, output))
        self._is_beside_source = len(set(map(os.path.realpath, directories))) == 1

    def _relocate_directory_uncached(self, written: str, resolved: str) -> str | None:
        """Return the absolute prefix for `resolved`, or None if `written` still leads there."""
        directory = os.path.realpath(resolved)
        is_same = os.path.realpath(resolve_path(written, self._output)) == directory
        return None if is_same else os.path.join(directory, "")

    def relocate(self, path: str) -> str:
        """Return `path` unchanged if it leads to the same file from the copy, else absolute."""
        if self._is_beside_source or "\0" in path:
            return path
        file = self._resolver.resolve(path)[0]
        if file == path and (os.path.isabs(path) or is_url(path)):
            return path
        if is_url(file):
            return redact_url(file)  # The credentials are the manifest's, not the entry's.
        name = os.path.basename(file)
        prefix = self._relocate_directory(path.removesuffix(name), file.removesuffix(name))
        return path if prefix is None else prefix + name
