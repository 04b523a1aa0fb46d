"""The kit's use of PyTorch: it draws weights, says what a network should give, and is the peer.

A graph runs as the operators that a PyTorch model of it would call, with BatchNorm already folded.
"""

from __future__ import annotations

import statistics
import time
from functools import partial
from typing import Any, Callable, Sequence

import torch
from torch.nn import functional

from .graph import Graph, Node, Normal

Tensor = Any
Run = Callable[..., Any]


def tensor_of(normal: Normal) -> Tensor:
    generator = torch.Generator().manual_seed(normal.seed)
    return torch.randn(normal.shape, generator=generator) * normal.deviation + normal.mean


def bytes_of(tensor: Tensor) -> bytes:
    """Without NumPy, which PyTorch does not require."""
    data = bytearray(4 * tensor.numel())
    torch.frombuffer(data, dtype=torch.float32).copy_(tensor.reshape(-1))
    return bytes(data)


def draw(normal: Normal) -> bytes:
    return bytes_of(tensor_of(normal))


def _window(node: Node) -> dict[str, Any]:
    pads: Any = node.attributes["pads"]
    return {"stride": node.attributes["strides"], "padding": pads[:2]}


def _lstm(w: Tensor, r: Tensor, biases: Tensor) -> Run:
    """ONNX orders the gates i, o, f, c, and PyTorch i, f, c, o."""
    module = torch.nn.LSTM(w.shape[2], r.shape[2]).to(w.device, w.dtype).requires_grad_(False)
    for parameter, given in zip(module.parameters(), (w[0], r[0], *biases[0].chunk(2))):
        gates = given.chunk(4)
        parameter.copy_(torch.cat([gates[i] for i in (0, 2, 3, 1)]))
    module.flatten_parameters()
    return lambda x, *_: module(x)[0].unsqueeze(1)


def _operator(node: Node, known: dict[str, Any]) -> Run:
    given: Any = node.attributes
    makers: dict[str, Callable[[], Run]] = {
        "Conv": lambda: partial(functional.conv2d, groups=given["group"], **_window(node)),
        "MaxPool": lambda: partial(
            functional.max_pool2d, kernel_size=given["kernel_shape"], **_window(node)
        ),
        "AveragePool": lambda: partial(
            functional.avg_pool2d,
            kernel_size=given["kernel_shape"],
            count_include_pad=False,
            **_window(node),
        ),
        "LSTM": lambda: _lstm(*(known[name] for name in node.inputs[1:])),
    }
    plain: dict[str, Run] = {
        "Add": torch.add,
        "Attention": functional.scaled_dot_product_attention,
        "Clip": lambda x, low, high: functional.hardtanh(x, low[0], high[0]),
        "Concat": lambda *parts: torch.cat(parts, given["axis"]),
        "Flatten": lambda x: x.flatten(1),
        "Gelu": functional.gelu,
        "GlobalAveragePool": lambda x: functional.adaptive_avg_pool2d(x, 1),
        "LayerNormalization": lambda x, w, b: functional.layer_norm(x, w.shape, w, b),
        "Linear": lambda x, w, b: functional.linear(x, w.t(), b),
        "Mul": torch.mul,
        "ReduceMean": lambda x, axes: x.mean(axes),
        "Relu": torch.relu,
        "Reshape": lambda x, shape: x.reshape([n or x.shape[i] for i, n in enumerate(shape)]),
        "Sigmoid": torch.sigmoid,
        "Silu": functional.silu,
        "Split": lambda x: x.chunk(given["num_outputs"], given["axis"]),
        "Squeeze": lambda x, axes: x.squeeze(axes[0]),
        "Transpose": lambda x: x.permute(given["perm"]),
    }
    return makers[node.op]() if node.op in makers else plain[node.op]


def _joined(nodes: Sequence[Node]) -> list[Node]:
    """What an exporter spells as two operators is one in PyTorch."""
    joined: list[Node] = []
    for node in nodes:
        last = joined[-1] if joined else node
        if (last.op, node.op) == ("MatMul", "Add") and node.inputs[:1] == last.outputs:
            joined[-1] = Node("Linear", last.inputs + node.inputs[1:], node.outputs, {})
        elif (last.op, node.op) == ("Sigmoid", "Mul") and node.inputs == last.inputs + last.outputs:
            joined[-1] = Node("Silu", last.inputs, node.outputs, {})
        else:
            joined.append(node)
    return joined


def _placed(tensor: Tensor, device: str, dtype: Any, is_channels_last: bool) -> Tensor:
    tensor = tensor.to(device, dtype)
    is_image = is_channels_last and tensor.dim() == 4
    return tensor.contiguous(memory_format=torch.channels_last) if is_image else tensor


def network(graph: Graph, place: Callable[[Tensor], Tensor] = lambda tensor: tensor) -> Run:
    """Of a graph with one input and one output."""
    known: dict[str, Any] = {it.name: place(tensor_of(it)) for it in graph.weights}
    known.update({name: it.numbers for name, it in graph.literals.items()})
    nodes = _joined(graph.nodes)
    last_uses = {name: node for node in nodes for name in node.inputs if name not in known}
    steps = [
        (_operator(node, known), node, [name for name, it in last_uses.items() if it is node])
        for node in nodes
    ]

    def run(x: Tensor) -> Tensor:
        values = dict(known, **dict.fromkeys(graph.inputs, place(x)))
        for operator, node, ended in steps:
            result = operator(*(values[name] for name in node.inputs))
            values.update(zip(node.outputs, result if len(node.outputs) > 1 else [result]))
            for name in ended:
                del values[name]
        return values[graph.outputs[0]]

    return run


def input_of(graph: Graph) -> Tensor:
    ((name, (_, shape)),) = graph.inputs.items()
    return tensor_of(Normal(name, tuple(map(int, shape))))


def expected(graph: Graph) -> Tensor:
    with torch.no_grad():
        return network(graph)(input_of(graph))


def find_device(name: str, kind: str) -> str | None:
    """PyTorch's name for the OpenCL device. Only a name tells that the two are the same."""
    if kind == "cpu":
        return "cpu"
    for backend in "cuda", "xpu":
        module: Any = getattr(torch, backend, None)
        for i in range(module.device_count() if module and module.is_available() else 0):
            # AMD's driver names a device after its architecture.
            properties = module.get_device_properties(i)
            architecture = getattr(properties, "gcnArchName", "").partition(":")[0]
            if properties.name == name or architecture == name.partition(":")[0]:
                return f"{backend}:{i}"
    return None


def _captured(run: Run, x: Tensor) -> Run:
    """As a CUDA graph, which spares the cost of each launch."""
    fixed, side = x.cuda(), torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            run(fixed)
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = run(fixed)

    def replay(given: Tensor) -> Tensor:
        fixed.copy_(given)
        graph.replay()
        return result

    return replay


def _timed(run: Run, x: Tensor, wanted: Tensor, seconds: float) -> dict[str, float]:
    """From the host's memory to the host's memory, as `dnnc bench` times."""
    for _ in range(3):
        found = run(x).float().cpu()
    times: list[float] = []
    while len(times) < 5 or sum(times) < seconds:
        start = time.perf_counter()
        run(x).float().cpu()
        times.append(time.perf_counter() - start)
    error = ((found - wanted).abs().max() / wanted.abs().max()).item()
    return {"median_ms": 1e3 * statistics.median(times), "error": error}


def race(graph: Graph, wanted: bytes, device: str, is_half: bool, seconds: float) -> dict[str, Any]:
    """The time of each way to run the graph, or why it failed."""
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    is_cuda = device.startswith("cuda")
    if is_cuda:
        torch.cuda.set_device(device)
    x, dtype = input_of(graph), torch.float16 if is_half else torch.float32
    ways: dict[str, Any] = {}
    with torch.no_grad():
        for is_last in (False, True) if x.dim() == 4 else (False,):
            run = network(
                graph, partial(_placed, device=device, dtype=dtype, is_channels_last=is_last)
            )
            shape = run(x).shape
            output = torch.frombuffer(bytearray(wanted[-4 * shape.numel() :]), dtype=torch.float32)
            for way in ("eager", "graph") if is_cuda else ("eager",):
                name = f"{way}, channels last" if is_last else way
                try:
                    timed = _captured(run, x) if way == "graph" else run
                    ways[name] = _timed(timed, x, output.reshape(shape), seconds)
                except RuntimeError as error:
                    ways[name] = {"failure": str(error)[:200]}
    return ways
