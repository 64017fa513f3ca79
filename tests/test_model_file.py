import json
import os
import subprocess
import sys

import numpy as np
import onnx
import pytest
from helpers import EXAMPLES, run_cli

import roomear
from roomear.model_file import ModelFile, list_bundled_models

CONTENT = ModelFile("mel64").content
# Native code bypasses audit hooks, so the descriptors are listed as well where /proc has them.
ESTIMATE_SCRIPT = """
import glob, os, stat, sys

sockets = []
sys.addaudithook(lambda event, _: event.startswith("socket.") and sockets.append(event))
import roomear

assert "numpy" not in sys.modules
for model in ("default", "mel128", "nira"):
    assert roomear.Estimator(model).estimate(sys.argv[1], end_s=2).status == "ok"
descriptors = filter(os.path.exists, glob.glob("/proc/self/fd/*"))
sockets += [path for path in descriptors if stat.S_ISSOCK(os.stat(path).st_mode)]
heavy = {"torch", "scipy", "pyarrow", "onnx", "sklearn", "av"} & set(sys.modules)
print(sockets, sorted(heavy), os.environ["ORT_DISABLE_TELEMETRY"])
"""


@pytest.mark.slow
def test_estimating_creates_no_file_or_socket_and_imports_no_heavy_library(tmp_path):
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("ORT_", "XDG_"))
    }
    environment |= dict.fromkeys(("HOME", "TMPDIR", "LOCALAPPDATA"), str(tmp_path))
    result = subprocess.run(
        [sys.executable, "-B", "-c", ESTIMATE_SCRIPT, EXAMPLES / "hall.flac"],
        cwd=tmp_path,
        env=environment,
        input="",
        capture_output=True,
        text=True,
    )
    assert result.stdout == "[] [] 1\n", result.stderr
    assert list(tmp_path.iterdir()) == []


def test_damaged_model_is_refused(tmp_path):
    (path := tmp_path / "m.onnx").write_bytes(CONTENT[:100_000])
    with pytest.raises(roomear.RoomearError, match=r"m\.onnx is damaged"):
        roomear.Estimator(path)


@pytest.mark.parametrize(
    ("changes", "message"), [({"format": 99}, "format 99"), ({"outputs": ["a", "b"]}, "damaged")]
)
def test_invalid_metadata_is_refused(changes, message):
    model = onnx.load_from_string(CONTENT)
    description = ModelFile(CONTENT).description | changes
    onnx.helper.set_model_props(model, {"roomear": json.dumps(description)})
    with pytest.raises(roomear.RoomearError, match=message):
        roomear.Estimator(model.SerializeToString())


@pytest.mark.parametrize("location", ["initializer", "attribute", "subgraph", "function"])
def test_external_data_is_refused_anywhere_in_graph(tmp_path, location):
    model, helper = onnx.load_from_string(CONTENT), onnx.helper
    tensor = onnx.numpy_helper.from_array(np.ones(4, np.float32), "extra")
    (tmp_path / "weights.bin").write_bytes(tensor.raw_data)
    onnx.external_data_helper.set_external_data(tensor, "weights.bin")
    tensor.ClearField("raw_data")
    node = helper.make_node("Constant", [], ["extra"], value=tensor)
    if location == "initializer":
        model.graph.initializer.append(tensor)
    elif location == "attribute":
        model.graph.node.append(node)
    elif location == "subgraph":
        branch = helper.make_graph([node], "branch", [], [])
        model.graph.node.append(helper.make_node("If", ["c"], ["r"], then_branch=branch))
    else:
        model.functions.append(helper.make_function("local", "f", [], ["extra"], [node], []))
    (path := tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(roomear.RoomearError, match=r"m\.onnx has ONNX external data"):
        roomear.Estimator(path)


@pytest.mark.parametrize(("is_optimized", "level"), [(True, "DISABLE"), (False, "ENABLE")])
def test_optimized_graph_is_not_optimized_again(is_optimized, level):
    model = onnx.load_from_string(CONTENT)
    description = ModelFile(CONTENT).description | {"optimized": is_optimized}
    onnx.helper.set_model_props(model, {"roomear": json.dumps(description)})
    options = ModelFile(model.SerializeToString()).session.get_session_options()
    assert options.graph_optimization_level.name == f"ORT_{level}_ALL"


def test_metadata_key_named_location_is_accepted():
    model = onnx.load_from_string(CONTENT)
    model.metadata_props.add(key="location", value="lab")
    assert ModelFile(model.SerializeToString()).name.startswith("mel64@")


@pytest.mark.slow
def test_models_command_lists_bundled_models():
    output = run_cli("models").stdout
    assert all(name in output for name in list_bundled_models())
