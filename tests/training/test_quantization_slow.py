import numpy as np
import onnx
import pytest

from roomear.model_file import create_session
from roomear.training.quantization import quantize_graph, store_half_precision

pytestmark = pytest.mark.slow

DOUBLING_GRAPH = """
<ir_version: 10, opset_import: ["": 20]>
doubling (float[1, 1, 1, N] x) => (float[1, 1, 1, N] y)
<float[1, 1, 1, 1] one = {1}, float[1, 1, 1, 1] two = {2}>
{
    [first] a = Conv(x, one)
    [relu] b = Relu(a)
    [second] y = Conv(b, two)
}
"""


@pytest.mark.parametrize("peaks", [(1, 1, 10), (10, 1, 1)])
def test_largest_calibration_input_is_not_clipped(peaks):
    ramp = np.linspace(0, 1, 8, dtype=np.float32).reshape(1, 1, 1, -1)
    inputs = [{"x": peak * ramp} for peak in peaks]
    model = quantize_graph(onnx.parser.parse_model(DOUBLING_GRAPH), inputs)
    assert "QLinearConv" in [node.op_type for node in model.graph.node]
    session = create_session(model.SerializeToString(), is_optimized=True)
    assert session.run(None, {"x": 10 * ramp})[0] == pytest.approx(20 * ramp, abs=0.1)


def test_half_precision_weights_give_float32_results():
    model = onnx.parser.parse_model(DOUBLING_GRAPH)
    store_half_precision(model, {"two"})
    stored = {x.name: onnx.numpy_helper.to_array(x).dtype for x in model.graph.initializer}
    assert stored == {"one": np.float32, "two": np.float16}
    x = np.full((1, 1, 1, 2), 1e6 + 1, np.float32)
    assert (
        create_session(model.SerializeToString()).run(None, {"x": x})[0].tolist()
        == (2 * x).tolist()
    )
