"""Interpreting the shell commands in manifests that only convert one file. None is ever run."""

import os
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from roomear.manifests.audiofolder import AudioPathWriter
from roomear.manifests.locators import RawPcmFile
from roomear.manifests.paths import PathResolver
from roomear.manifests.segment import AudioSegment, Conversion

STANDARD_STREAMS = ("-", "pipe:", "pipe:0", "pipe:1", "/dev/stdin", "/dev/stdout")

_TOKEN = re.compile(r"""2> ?/dev/null|(?:[^\s'"\\|;&<>()*$`]|\\.|'[^']*'|"[^"$`]*")+|\S""")
_SOX_FLAGS = re.compile(r"-[RDGqLBxsu1234]|-V\d?|--(?:no-dither|no-show-progress|ignore-length)")
_SOX_OPTIONS = {
    "-t": "-t", "--type": "-t", "-r": "-r", "--rate": "-r", "-b": "-b", "--bits": "-b",
    "-c": "-c", "--channels": "-c", "-e": "-e", "--encoding": "-e", "--endian": "--endian",
}  # fmt: skip
_SOX_EFFECT = re.compile(
    r"remix (?P<remix>-|\d+(?:[,-]\d+)*)|rate(?: -\w)*(?: (?P<rate>[\d.]+k?))?"
    r"|(?P<mono>channels 1)|(?P<downsample>downsample(?: \d+)?)|dither(?: -\w)?"
)
_FFMPEG_FLAGS = re.compile(r"-(?:y|vn|sn|nostdin|nostats|hide_banner|bitexact)")
_FFMPEG_OPTIONS = {
    name: name for name in (
        "-i", "-v", "-loglevel", "-ar", "-ac", "-ab", "-b:a", "-f", "-acodec", "-c:a",
        "-sample_fmt", "-threads", "-af", "-map_channel", "-map_metadata",
    )
}  # fmt: skip
_FLAC_FLAGS = re.compile(r"-[cdsf]+|--(?:decode|stdout|silent|totally-silent|force)")
_RAW_FORMAT = re.compile(r"([suf])(8|16|24|32|64)(le|be)?|(mu|a)law")
_SOX_RAW_TYPES = {"sw": "s16", "sl": "s32", "ub": "u8", "sb": "s8", "ul": "mulaw", "al": "alaw"}
_SOX_ENCODINGS = {"si": "s", "un": "u", "fl": "f", "mu": "mulaw", "u-": "mulaw", "a-": "alaw"}


class _NotConversionError(ValueError):
    """The command does more than convert one file, or is not understood."""


@dataclass
class _Pipeline:
    """The effect of the stages that have been parsed so far."""

    path: str = ""
    raw_format: tuple[int, int, str, str] | None = None
    channels: tuple[int, ...] | None = None  # those that are mixed to mono; () means all
    sample_rates: list[int] = field(default_factory=list)
    warning: str | None = None

    def set_input(self, path: str) -> None:
        if bool(self.path) != (path in STANDARD_STREAMS):
            raise _NotConversionError
        self.path = self.path or path

    def mix_to_mono(self, channels: Sequence[int] = ()) -> None:
        if min(channels, default=0) < 0 or (self.channels is not None and any(channels)):
            raise _NotConversionError
        if self.channels is None:
            self.channels = tuple(channels)

    def set_output_format(self, sample_rate: str | None, channel_count: str | None) -> None:
        if sample_rate:
            self.sample_rates.append(_parse_sample_rate(sample_rate))
        if channel_count == "1":
            self.mix_to_mono()

    def set_raw_format(self, name: str, sample_rate: str, channel_count: str) -> None:
        """Set the input's format from an FFmpeg name such as "s16le"."""
        if not (match := _RAW_FORMAT.fullmatch(name)):
            raise _NotConversionError
        special = {"f32": "FLOAT", "f64": "DOUBLE", "s8": "PCM_S8", "mulaw": "ULAW", "alaw": "ALAW"}
        encoding = name.removesuffix(match[3] or "")
        subtype = special.get(encoding) or f"PCM_{encoding.removeprefix('s').upper()}"
        endian = "BIG" if match[3] == "be" else "LITTLE"
        self.raw_format = _parse_sample_rate(sample_rate), int(channel_count), subtype, endian


def _parse_sample_rate(text: str) -> int:
    return round(float(text.removesuffix("k")) * (1000 if text.endswith("k") else 1))


def _take_options(
    words: list[str], flags: re.Pattern[str], options: Mapping[str, str], last: str = ""
) -> dict[str, str]:
    """Remove the leading options from `words`, up to the option `last`, and return them."""
    result: dict[str, str] = {}
    while words and words[0].startswith("-") and words[0] != "-" and last not in result:
        word = words.pop(0)
        if flags.fullmatch(word):
            result[word] = ""
        elif word in options:
            result[options[word]] = words.pop(0)
        else:
            name, _, value = word.partition("=") if word[1] == "-" else (word[:2], "", word[2:])
            if not value.replace(".", "").rstrip("k").isdecimal() and word[1] != "-":
                raise _NotConversionError
            result[options[name]] = value
    return result


def _parse_sox_raw_format(options: Mapping[str, str], pipeline: _Pipeline) -> None:
    file_type = options.get("-t") or os.path.splitext(pipeline.path)[1][1:].lower()
    name = _SOX_RAW_TYPES.get(file_type, file_type)
    if file_type in ("raw", "pcm"):
        encoding = options.get("-e") or ("unsigned" if "-u" in options else "signed")
        name = _SOX_ENCODINGS[encoding[:2]]
        if len(name) == 1:
            name += options.get("-b") or next(
                f"{8 * n}" for n in (1, 2, 3, 4) if f"-{n}" in options
            )
    if _RAW_FORMAT.fullmatch(name):
        is_big_endian = (
            "-B" in options or "-x" in options or options.get("--endian") in ("big", "swap")
        )
        suffix = "be" if is_big_endian and name[-1].isdecimal() else ""
        pipeline.set_raw_format(name + suffix, options.get("-r", "8k"), options.get("-c", "1"))


def _parse_sox(words: list[str], pipeline: _Pipeline) -> None:
    input_options = _take_options(words, _SOX_FLAGS, _SOX_OPTIONS)
    pipeline.set_input(path := words.pop(0))
    if path not in STANDARD_STREAMS:
        _parse_sox_raw_format(input_options, pipeline)
    output_options = _take_options(words, _SOX_FLAGS, _SOX_OPTIONS)
    effects = " ".join(words[1:])
    if words[0] not in STANDARD_STREAMS or _SOX_EFFECT.sub("", effects).strip():
        raise _NotConversionError
    for effect in _SOX_EFFECT.finditer(effects):
        if remix := effect["remix"]:
            ranges = [part.split("-") for part in remix.split(",") if remix != "-"]
            pipeline.mix_to_mono(
                [n for r in ranges for n in range(int(r[0]) - 1, min(int(r[-1]), 999))]
            )
        if effect["downsample"]:
            pipeline.warning = "sox's `downsample` was read as resampling to the output rate"
        pipeline.set_output_format(effect["rate"], effect["mono"] and "1")
    pipeline.set_output_format(output_options.get("-r"), output_options.get("-c"))


def _parse_ffmpeg(words: list[str], pipeline: _Pipeline) -> None:
    options = _take_options(words, _FFMPEG_FLAGS, _FFMPEG_OPTIONS, last="-i")
    pipeline.set_input(options["-i"])
    if _RAW_FORMAT.fullmatch(name := options.get("-f", "")) and options["-i"] == pipeline.path:
        pipeline.set_raw_format(name, options.get("-ar", "44100"), options.get("-ac", "1"))
    options = _take_options(words, _FFMPEG_FLAGS, _FFMPEG_OPTIONS)
    if "-i" in options or words.pop(0) not in STANDARD_STREAMS or words:
        raise _NotConversionError
    if selection := options.get("-af") or options.get("-map_channel"):
        match = re.fullmatch(r"pan=(?:mono|1c)\|c0=c(\d+)|0\.0\.(\d+)|aresample=(\d+)", selection)
        if not match:
            raise _NotConversionError
        if match[3]:
            pipeline.set_output_format(match[3], None)
        else:
            pipeline.mix_to_mono([int(match[1] or match[2])])
    pipeline.set_output_format(options.get("-ar"), options.get("-ac"))


def _create_decoder_parser(
    flags: re.Pattern[str], options: Mapping[str, str]
) -> Callable[[list[str], _Pipeline], None]:
    """Return a parser for a program that takes one file between options; `-c` picks a channel."""

    def parse(words: list[str], pipeline: _Pipeline) -> None:
        values = _take_options(words, flags, options)
        pipeline.set_input(words.pop(0))
        values |= _take_options(words, flags, options)
        if words:
            raise _NotConversionError
        if values.get("-c"):
            pipeline.mix_to_mono([int(values["-c"]) - 1])

    return parse


_PARSERS = {
    "sox": _parse_sox,
    "ffmpeg": _parse_ffmpeg,
    "flac": _create_decoder_parser(_FLAC_FLAGS, {}),
    "sph2pipe": _create_decoder_parser(re.compile("-[pua]"), {"-f": "-f", "-c": "-c"}),
    "cat": _create_decoder_parser(re.compile("-u"), {}),
}


def _unquote(token: str) -> str:
    return shlex.split(token)[0] if re.search(r"""['"\\]""", token) else token


def _parse_command(command: str) -> _Pipeline | None:
    """Return the effect of a pipeline of conversions, or None for any other command."""
    stages: list[list[str]] = [[]]
    pipeline = _Pipeline()
    try:
        for token in _TOKEN.findall(command.strip().removesuffix("|")):
            if token == "|":
                stages.append([])
            elif token in "'\"\\;&<>()*$`":
                return None
            elif not token.startswith("2>"):
                stages[-1].append(_unquote(token))
        for program, *words in stages:
            _PARSERS[os.path.basename(program)](words, pipeline)
    except ValueError, LookupError, StopIteration, OverflowError:
        return None
    return pipeline


def create_command_segment(command: str, resolver: PathResolver) -> AudioSegment:
    """Return a segment for the audio that `command` would output, or one with an `error`."""
    if (pipeline := _parse_command(command)) is None:
        # The arguments stay out of the message, as they may hold credentials.
        program = re.sub(r".*/", "", next((w for w in command.split() if "=" not in w), ""))
        return AudioSegment(
            resolver.manifest,
            error=f"the entry's `{program}` command is not a plain conversion, and commands are "
            "never run; save its audio to a file",
        )
    segment = resolver.create_segment(pipeline.path)
    segment.add_warning(pipeline.warning)
    if pipeline.raw_format:
        segment.locator = RawPcmFile(segment.file, *pipeline.raw_format)
    downmix = pipeline.channels
    if downmix and len(downmix) == 1:
        segment.channels, downmix = downmix, None
    if downmix is not None or pipeline.sample_rates:
        segment.conversion = Conversion(downmix, tuple(pipeline.sample_rates))
    return segment


def rewrite_command(command: str, entry: int, paths: AudioPathWriter) -> tuple[str, bool]:
    """Rewrite `command` for a copy of its manifest.

    Returns:
        The command with its input relocated, and True. If the audio is replaced and no channel is
        picked from it, the new path and False.
    """
    if (pipeline := _parse_command(command)) is None:
        return command, True
    if replacement := paths.find_replacement(entry, paths.resolver.resolve(pipeline.path)[0]):
        if len(pipeline.channels or ()) != 1:
            return replacement, False
        channel = (pipeline.channels or (0,))[0]
        pipe = " |" if command.rstrip().endswith("|") else ""
        return f"sox {shlex.quote(replacement)} -t wav - remix {channel + 1}{pipe}", True
    if (path := paths.relocate(pipeline.path)) == pipeline.path:
        return command, True
    tokens = [t for t in _TOKEN.finditer(command) if _unquote(t[0]) == pipeline.path]
    return command[: tokens[-1].start()] + shlex.quote(path) + command[tokens[-1].end() :], True
