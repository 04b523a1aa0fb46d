"""The view of the estimated bounds on speed-up."""

from statistics import geometric_mean

from bench.reports.markdown import figure, table
from bench.reports.record import Record


def cores(record: Record) -> str:
    """For `cores`."""
    results = record["results"]
    columns = [(plan, count) for plan, each in results[0]["bounds"].items() for count in each]
    columns.remove(("default", "1"))  # The others are relative to it.
    rows = [
        [it["model"], figure(it["cycles"], 1e6)]
        + [f"{figure(it['bounds'][plan][count])}x" for plan, count in columns]
        for it in results
    ]
    means = [geometric_mean(it["bounds"][plan][count] for it in results) for plan, count in columns]
    rows.append(["Geometric mean", "", *(f"{figure(mean)}x" for mean in means)])
    titles = [f"{'Default' if plan == 'default' else f'`{plan}`'} on {n}" for plan, n in columns]
    return (
        f"Estimated bounds on the speed-up, by number of cores, for `{results[0]['isa']}`:\n\n"
        f"{table(['Model', 'Million cycles', *titles], rows)}"
    )
