"""Finding, validating and loading model files. docs/formats.md specifies the format."""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from roomear.errors import RoomearError, check_format_version, format_error
from roomear.io.filesystem import PathLike

MODEL_FORMAT = 2
METADATA_KEY = "roomear"
DEFAULT_MODEL = "default"
GAMPER_MODELS = tuple(f"{kind}{size}" for kind in ("stft", "mel") for size in (64, 128, 256, 512))
# The model output that holds each parameter's standard deviation; for T60, that of its logarithm.
SIGMA_OUTPUTS = {
    "c50_db": "c50_sigma_db",
    "t60_s": "t60_sigma_log",
    "drr_db": "drr_sigma_db",
    "snr_db": "snr_sigma_db",
    "sti": "sti_sigma",
}
MAX_MODEL_BYTES = 1 << 30
MAX_METADATA_BYTES = 1 << 16
ASSET_DIRECTORY = Path(__file__).with_name("assets")
# A serialized TensorProto.external_data entry (field 13) with the key "location". The encoding is
# the same in initializers, node attributes, subgraphs and functions.
_LOCATION_KEY = b"\n\x08location"
_EXTERNAL_DATA_ENTRY = re.compile(rb"\x6a[\x80-\xff]{0,9}[\x00-\x7f]" + _LOCATION_KEY)
# The metadata ends the file, and is otherwise available only once the session exists.
_OPTIMIZED_MARKER = b'"optimized": true'


def import_onnxruntime() -> ModuleType:
    """Import and return onnxruntime with telemetry disabled, here and in child processes."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read once, when the library initializes
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # for Windows' ETW, and if the host imported it first
    module: ModuleType = onnxruntime
    return module


def list_bundled_models() -> list[str]:
    """Return the names of the models in the package, the default first."""
    return sorted(
        (path.stem for path in ASSET_DIRECTORY.glob("*.onnx")),
        key=lambda name: (name != DEFAULT_MODEL, name.rstrip("0123456789"), len(name), name),
    )


def _read_model_bytes(source: PathLike) -> bytes:
    if source in list_bundled_models():
        return (ASSET_DIRECTORY / f"{source}.onnx").read_bytes()
    path = Path(source)
    if not path.is_file():
        names = ", ".join(list_bundled_models())
        raise RoomearError(f"{source}: no such model file; the bundled models are {names}")
    if path.stat().st_size > MAX_MODEL_BYTES:
        raise RoomearError(f"{source}: a model file may have at most {MAX_MODEL_BYTES >> 20} MB")
    return path.read_bytes()


def create_session(content: bytes, *, is_optimized: bool = False) -> Any:
    """Return a single-threaded onnxruntime session on the CPU for the ONNX file `content`.

    A graph that `is_optimized` already is loaded as it is, in a quarter of the time.
    """
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_mem_pattern = False  # a pattern would be cached for every input length
    options.log_severity_level = 4
    if is_optimized:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.load_model_format", "ONNX")
    # No file exists below this path, so external data fails to load however it is encoded.
    options.add_session_config_entry(
        "session.model_external_initializers_file_folder_path", os.devnull
    )
    return onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])


class ModelFile:
    """A loaded model file. Thread-safe.

    Args:
        source: A bundled model's name, the path of a model file, or its content.

    Attributes:
        content: The file's bytes.
        description: The metadata that docs/formats.md lists.
        arch: The architecture's name.
        outputs: The names of the columns of the `figures` tensor.
        name: The model's name and the start of its SHA-256, as written in results.
        session: The onnxruntime session, which `inference.backend` runs.

    Raises:
        RoomearError: If the file is unreadable or invalid, has a later format version, or refers
            to external data, which its hash would not cover.
    """

    def __init__(self, source: PathLike | bytes = DEFAULT_MODEL) -> None:
        self._label = "the stored model" if isinstance(source, bytes) else source
        with self.wrap_load_errors():
            self.content = source if isinstance(source, bytes) else _read_model_bytes(source)
            if _LOCATION_KEY in self.content and _EXTERNAL_DATA_ENTRY.search(self.content):
                raise RoomearError(
                    f"{self._label} has ONNX external data, which the model's hash would not "
                    "cover; save it as a single file"
                )
            self.session = create_session(
                self.content, is_optimized=_OPTIMIZED_MARKER in self.content[-MAX_METADATA_BYTES:]
            )
            metadata = self.session.get_modelmeta().custom_metadata_map
            self.description: dict[str, Any] = json.loads(metadata[METADATA_KEY])
            check_format_version(self._label, "model", self.description["format"], MODEL_FORMAT)
            self.arch: str = self.description["arch"]
            self.outputs: list[str] = self.description["outputs"]
            self.digest = hashlib.sha256(self.content).hexdigest()[:8]
            self.name = f"{self.description['name']}@{self.digest}"

    @contextmanager
    def wrap_load_errors(self) -> Iterator[None]:
        """Convert any exception in the block to a `RoomearError` that names this file."""
        try:
            yield
        except RoomearError:
            raise
        except OSError as error:
            raise RoomearError(f"{self._label}: {format_error(error)}") from error
        except Exception as error:  # onnxruntime's exceptions share no other base class
            raise RoomearError(f"{self._label} is damaged, or is not a roomear model") from error
