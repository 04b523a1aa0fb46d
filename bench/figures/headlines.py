"""The few figures that the README gives."""

from collections.abc import Iterable

from bench.reports.record import Record

PAGE = "docs/figures.md"


def headlines(latency: Record, int8: Record, decoding: Record) -> str:
    return "\n\n".join([_float32(latency), _int8(int8), _decoding(decoding)])


def _float32(record: Record) -> str:
    by_threads = {it["threads"]: it for it in record["summary"] if it["batch"] == 1}
    one, two = by_threads[1], by_threads[2]
    return (
        f"Over [{one['models']} common networks]({PAGE}#latency) in float32 at batch 1, dnnc's CPU "
        f"code is {one['geometric_mean']:.2f} times as fast as the faster of ONNX Runtime and "
        f"OpenVINO on one thread, and {two['geometric_mean']:.2f} times on two. These are "
        f"geometric means. The processor: {record['processor']}."
    )


def _int8(record: Record) -> str:
    one, two = (record["summary"][threads]["ONNX Runtime, default"] for threads in ("1", "2"))
    return (
        f"[int8 networks]({PAGE}#int8-networks) run {one:.1f} times as fast as in ONNX Runtime's "
        f"default mode on one thread, and {two:.1f} times on two."
    )


def _decoding(record: Record) -> str:
    floats, narrow = (
        [contest["results"][name] for contest in record["results"]]
        for name in ("dnnc fp32", "dnnc int8")
    )
    gains = (b["decode_rate"] / a["decode_rate"] for a, b in zip(floats, narrow, strict=True))
    loss = record["results"][0]["results"]["dnnc int8"]["divergence"]
    return (
        f"The language model [SmolLM2-135M]({PAGE}#language-models) decodes "
        f"{_range(it['decode_ratio'] for it in floats)} times as fast as in ONNX Runtime. "
        f"With int8 weights it is {_range(gains)} times as fast again, but "
        f"[less accurate]({PAGE}#the-cost-of-rounded-weights): the mean KL divergence "
        f"from its float32 self is {loss:.2g}."
    )


def _range(values: Iterable[float]) -> str:
    ordered = sorted(values)
    return " to ".join(dict.fromkeys(f"{value:.1f}" for value in (ordered[0], ordered[-1])))
