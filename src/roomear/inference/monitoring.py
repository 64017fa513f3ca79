"""Estimating a microphone or a pipe continuously: the library call behind `roomear listen`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from roomear.audio import live, prefix_audio_errors
from roomear.inference.estimator import Estimator
from roomear.inference.stream import Stream
from roomear.io.filesystem import PathLike
from roomear.model_file import DEFAULT_MODEL
from roomear.schema import Estimate

UPDATE_INTERVAL_S = 0.5


@dataclass(frozen=True, kw_only=True)
class MonitorConfig:
    """The options of `monitor_audio`.

    Attributes:
        use_stdin: Whether to read standard input rather than a microphone.
        raw_sample_rate: If given, standard input is headerless 16-bit mono PCM at this rate in Hz.
        device: A microphone's index, or part of its name; by default the system's default.
        channel: The channel's index.
        window_s: Each estimate covers this many of the most recent seconds.
        model: A bundled model's name, or a model file.
    """

    use_stdin: bool = False
    raw_sample_rate: int | None = None
    device: str | None = None
    channel: int = 0
    window_s: float = 5.0
    model: PathLike = DEFAULT_MODEL


def monitor_audio(config: MonitorConfig) -> Iterator[Estimate]:
    """Yield an estimate after every UPDATE_INTERVAL_S of audio, until the input ends.

    Raises:
        RoomearError: If the model or the input cannot be opened, or lacks the channel.
    """
    estimator = Estimator(config.model)
    if config.use_stdin:
        name, source = "standard input", live.open_stdin(config.raw_sample_rate)
    else:
        name, source = "the microphone", live.open_microphone(config.device, config.channel + 1)
    with prefix_audio_errors(name), source as reader:
        reader.check_channel(config.channel)
        stream = Stream(reader.sample_rate, memory_s=config.window_s, estimator=estimator)
        next_update_s = UPDATE_INTERVAL_S
        for block in reader.read_blocks():
            stream.push(block[config.channel])
            if stream.seconds >= next_update_s:
                next_update_s = (stream.seconds // UPDATE_INTERVAL_S + 1) * UPDATE_INTERVAL_S
                yield replace(stream.estimate(config.window_s), channel=config.channel)
