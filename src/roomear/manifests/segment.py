"""A span of audio in a corpus, independent of the format that described it."""

import math
import os
from collections.abc import Hashable
from dataclasses import dataclass, field

from roomear.io.urls import redact_url
from roomear.manifests.locators import Locator

AUDIO_EXTENSIONS = frozenset({
    ".wav", ".wave", ".bwf", ".rf64", ".w64", ".flac", ".ogg", ".oga", ".opus", ".spx", ".mp3",
    ".mp2", ".m4a", ".m4b", ".aac", ".webm", ".weba", ".mka", ".sph", ".nist", ".wv1", ".wv2",
    ".aif", ".aiff", ".aifc", ".caf", ".au", ".wv", ".ape", ".amr", ".awb", ".ac3", ".wma",
    ".mp4", ".m4v", ".mov", ".mkv", ".avi", ".wmv", ".flv", ".mpg", ".mpeg", ".ts", ".mts",
    ".m2ts", ".3gp", ".ogv", ".mxf",
})  # fmt: skip


@dataclass(frozen=True, slots=True)
class Conversion:
    """Processing that a manifest prescribes for a recording.

    Attributes:
        downmix: The indices of the channels to average into one; () means all channels.
        sample_rates: The rates in Hz to resample to, in order.

    """

    downmix: tuple[int, ...] | None = None
    sample_rates: tuple[int, ...] = ()


@dataclass(slots=True)
class AudioSegment:
    """A time span of some or all channels of one recording.

    Attributes:
        file: The path or URL. Embedded audio has a unique name below its archive's path.
        id: The corpus's own key, if it has one.
        start_s: The start within the recording, in seconds.
        end_s: The end in seconds; infinity means the end of the recording.
        channels: Zero-based channel indices; None means all channels.
        values: The values of the manifest columns that the caller requested.
        error: Why the audio cannot be read, if that is known from the manifest.
        warning: A message for the segment's result rows.
        locator: Where the audio is stored, unless `file` is an ordinary audio file.
        conversion: The downmix and resampling to apply while decoding.
        manifest: The manifest or data set directory that lists the segment.
        split: The data set split, such as "train".
        entry: The key of the manifest entry. Keys ascend, but are not contiguous.

    """

    file: str
    id: str | None = None
    start_s: float = 0.0
    end_s: float = math.inf
    channels: tuple[int, ...] | None = None
    values: dict[str, str] = field(default_factory=dict)
    error: str | None = None
    warning: str | None = None
    locator: Locator | None = None
    conversion: Conversion | None = None
    manifest: str | None = None
    split: str | None = None
    entry: int = field(default=0, compare=False)

    @property
    def audio_key(self) -> Hashable:
        """A key that is equal for segments that can share one decoding pass."""
        return self.file, self.locator, self.conversion, self.error

    @property
    def key(self) -> Hashable:
        """A key that differs between segments that differ in audio, id, span or channels."""
        return self.audio_key, self.id, self.start_s, self.end_s, self.channels

    @property
    def name(self) -> str:
        """The id, or else the file with any span and channels, for display."""
        if self.id:
            return self.id
        is_whole = self.start_s == 0 and self.end_s == math.inf
        span = "" if is_whole else f"[{self.start_s:.10g}:{self.end_s:.10g}]"
        return (
            redact_url(self.file)
            + span
            + "".join(f"#ch{channel}" for channel in self.channels or ())
        )

    @property
    def storage_path(self) -> str:
        """The path or URL of the file that stores the audio."""
        return self.locator.path if self.locator else self.file

    @property
    def is_embedded(self) -> bool:
        """Whether the file at `storage_path` holds other recordings too."""
        return self.locator is not None and self.locator.is_embedded

    def add_warning(self, message: str | None) -> None:
        """Append `message`, unless it is empty, to `warning`."""
        if message:
            self.warning = f"{self.warning}; {message}" if self.warning else message


def is_audio(name: str) -> bool:
    """Return whether `name` has an audio or video extension and is not a macOS `._` sidecar."""
    has_extension = os.path.splitext(name)[1].lower() in AUDIO_EXTENSIONS
    return has_extension and not os.path.basename(name).startswith("._")
