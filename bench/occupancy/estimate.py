"""What a logged launch would cost on the device of a profile.

A few of its work-items are traced, and stand for all. Its *work* is the time that its arithmetic or
its bytes would take on the whole device. Its *occupancy* is the share of the device's lanes that it
gives a work-item. Its *floor* allows for that, and for one wait on memory in each trip of its
longest work-item.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bench.occupancy.logged_run import Call, Log
from bench.occupancy.work_item import Program, Trace, WorkItem

LARGE_SHARE = 0.01  # Of a run's work.
LEAST_OCCUPANCY = 0.5
LONG_LOOP = 4096  # Trips of one work-item.
LOADS_IN_FLIGHT = 4  # A driver's compiler unrolls a loop, so that some of its waits overlap.


@dataclass(frozen=True)
class Device:
    units: int
    lanes_per_unit: int
    operations_per_s: float
    memory_bytes_per_s: float
    link_bytes_per_s: float
    latency_s: float
    command_s: float

    @staticmethod
    def of(profile: Mapping[str, str]) -> "Device":
        units, lanes = int(profile["MAX_COMPUTE_UNITS"]), int(profile["lanes_per_unit"])
        return Device(
            units,
            lanes,
            2e9 * units * lanes * float(profile["gigahertz"]),
            1e9 * float(profile["memory_gbytes_per_s"]),
            1e9 * float(profile["link_gbytes_per_s"]),
            1e-9 * float(profile["memory_latency_ns"]),
            1e-6 * float(profile["command_us"]),
        )

    def occupancy(self, groups: int, group_size: int) -> float:
        """Groups are dealt to the units in turn."""
        each, more = divmod(groups, self.units)
        lanes = [min(count * group_size, self.lanes_per_unit) for count in (each, each + 1)]
        return (lanes[0] * (self.units - more) + lanes[1] * more) / self.units / self.lanes_per_unit


@dataclass
class Estimate:
    """Of all the launches that one site makes in one shape."""

    kernel: str
    groups: int
    group_size: int
    launches: int
    occupancy: float
    work_s: float
    floor_s: float
    trips: int  # Of the longest work-item.
    is_decided_by_data: bool
    reads_whole_tensor: bool  # That work-item does, or over half of one.
    share: float = 0  # Of the run's work.

    @property
    def faults(self) -> list[str]:
        is_idle = self.occupancy < LEAST_OCCUPANCY
        is_serial = self.trips >= LONG_LOOP and (self.reads_whole_tensor or is_idle)
        return ["idle"] * (is_idle and self.share > LARGE_SHARE) + ["serial"] * is_serial


def _extents(traces: Sequence[Trace], items: int, means: Mapping[str, float]) -> dict[str, float]:
    """The distinct bytes of each parameter: no more than are accessed, nor than are spanned."""
    extents = {}
    for name, mean in means.items():
        offsets = [offset for trace in traces for offset in trace.offsets.get(name, [])]
        extents[name] = mean * items
        if not any(name in trace.scattered for trace in traces):
            extents[name] = min(mean * items, max(offsets) - min(offsets))
    return extents


def estimate_launch(program: Program, launch: Call, count: int, device: Device) -> Estimate:
    groups, size = launch["groups"], launch["group_size"]
    places = {(0, 0), (groups // 2, size // 2), (groups - 1, 0), (groups - 1, size - 1)}
    traces = [
        WorkItem(program, groups, size, *place).run(launch["kernel"], launch["arguments"])
        for place in sorted(places)
    ]
    names = {name for trace in traces for name in trace.bytes}
    means = {name: sum(trace.bytes[name] for trace in traces) / len(traces) for name in names}
    extents = _extents(traces, groups * size, means)
    operations = groups * size * sum(trace.operations for trace in traces) / len(traces)
    arithmetic_s = operations / device.operations_per_s
    memory_s = sum(extents.values()) / device.memory_bytes_per_s
    longest = max(traces, key=lambda trace: trace.trips)
    waiting_s = longest.load_trips * device.latency_s / LOADS_IN_FLIGHT
    occupancy = device.occupancy(groups, size)
    return Estimate(
        launch["kernel"],
        groups,
        size,
        count,
        occupancy,
        count * max(arithmetic_s, memory_s),
        count * max(arithmetic_s / occupancy, memory_s, waiting_s, device.command_s),
        round(longest.trips),
        any(trace.is_decided_by_data for trace in traces),
        any(
            extents[name] >= LONG_LOOP
            and min(accessed, _span(longest, name, accessed)) >= extents[name] / 2
            and accessed >= 4 * LONG_LOOP
            for name, accessed in longest.bytes.items()
        ),
    )


def _span(trace: Trace, name: str, otherwise: float) -> float:
    return (
        otherwise
        if name in trace.scattered
        else max(trace.offsets[name]) - min(trace.offsets[name])
    )


def estimate_run(log: Log, profile: Mapping[str, str]) -> tuple[list[Estimate], float]:
    """Returns the launches' estimates, the worst first, and the floor of the other commands."""
    device = Device.of(profile)
    flags = log.named("build")[-1]["flags"].split()
    defined = [flag[2:] for flag in flags if flag.startswith("-D")]
    program = Program(log.source, [*defined, *profile["EXTENSIONS"].split()])
    alike: dict[tuple[int, int], list[Call]] = {}
    others_s = 0.0
    for call in log.last_run():
        if call["call"] == "launch":
            alike.setdefault((call["site"], call["groups"]), []).append(call)
        else:
            rates = dict.fromkeys(("read", "write"), device.link_bytes_per_s)
            moved = 0 if call["call"] == "map" else call.get("bytes", 0)
            rate = rates.get(call["call"], device.memory_bytes_per_s)
            others_s += max(moved / rate, device.command_s)
    estimates = [estimate_launch(program, it[-1], len(it), device) for it in alike.values()]
    total_s = sum(it.work_s for it in estimates)
    for it in estimates:
        it.share = it.work_s / total_s if total_s else 0
    return sorted(estimates, key=lambda it: (not it.faults, it.work_s - it.floor_s)), others_s
