"""The view of times in a browser."""

from bench.reports.markdown import figure, table
from bench.reports.record import Record


def browser(record: Record) -> str:
    """For `browser`."""
    has_peer = bool(record["peer_bytes"])
    header = ["Model", "Threads", "Code, kB", "dnnc", "Native `sse2`", "Over native"]
    header += ["onnxruntime-web", "Speed-up"] * has_peer
    rows = []
    for it in record["results"]:
        ms = it["ms"]
        row = [it["model"], it["threads"], figure(it["code_bytes"], 1e3), figure(ms["dnnc"])]
        row += [figure(ms["sse2"]), f"{figure(ms['dnnc'] / ms['sse2'])}x"]
        if has_peer:
            row += [figure(ms["onnxruntime"]), f"{figure(ms['onnxruntime'] / ms['dnnc'])}x"]
        rows.append(row)
    peer = f" onnxruntime-web's code is {figure(record['peer_bytes'], 1e6)} MB." * has_peer
    return f"Median milliseconds in Chromium {record['chromium']}.{peer}\n\n{table(header, rows)}"
