"""Tries dnnc on this machine's GPU, and writes one report. It needs no network and no installing.

One call lasts under eight minutes. Call it again to go on: what the report holds is not repeated.
The exit status is 0 if all passed, 1 if something failed, and 3 if work is left.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import math
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Sequence

from . import jobs, machine
from .cases import EXTRAS, SMALL_EXTRAS
from .report import Report
from .stages import STAGES, Job, Plan
from .tools import KIT, KitError, Record, abridged
from .zoo import SMALL, ZOO

CALL_SECONDS = 450
JOB_SECONDS = 300  # Well under a call's, so that every call finishes a job or gives up on it.
IS_UNFINISHED = 3


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(f"python3 {KIT.name}", description=__doc__)
    option = parser.add_argument
    option("stages", nargs="*", metavar="STAGE", help=f"by default all: {', '.join(STAGES)}")
    option("--report", type=Path, default=Path("dnnc-report.json"), metavar="FILE")
    option(
        "--work", type=Path, default=Path("dnnc-work"), metavar="DIR", help="for models and caches"
    )
    option("--device", help="as for dnnc; by default a GPU, if there is one")
    option(
        "--driver", type=Path, action="append", default=[], metavar="FILE.so", help="use only this"
    )
    option("--models", type=lambda text: text.split(","), default=[], metavar="NAME,...")
    option("--quick", action="store_true", help="a few small models, to try the kit itself")
    option("--seconds", type=float, default=CALL_SECONDS, help="of this call; 0 for no limit")
    option("--jobs", type=int, metavar="N", help="checks at a time; by default half the cores")
    option("--retry", action="store_true", help="repeat the jobs that failed")
    options = parser.parse_args(arguments)
    models = [*ZOO, *EXTRAS, *SMALL, *SMALL_EXTRAS]
    for given, known in (options.stages, [*STAGES]), (options.models, models):
        if unknown := [name for name in given if name not in known]:
            parser.error(f"there is no {', '.join(unknown)}; choose from {', '.join(known)}")
    if not options.seconds >= 0 or (options.jobs is not None and options.jobs < 1):
        parser.error("--seconds must be at least 0, and --jobs at least 1")
    return options


def do_job(request: Record, answer: Path) -> int:
    """In a process of its own, so that a crash or a hang costs only this job."""
    try:
        function = getattr(jobs, request["function"])
        result = function(jobs.Setting(**request["setting"]), *request["arguments"])
    except KitError as error:
        result = {"failure": str(error)}
    answer.write_text(json.dumps(result))
    return 0


@dataclass
class Call:
    report: Report
    variables: dict[str, str]
    work: Path
    deadline: float
    running: set[int] = field(default_factory=set)  # The jobs' process groups.

    def stop(self) -> None:
        self.deadline = 0
        for group in list(self.running):
            with contextlib.suppress(ProcessLookupError):
                os.killpg(group, signal.SIGKILL)

    def attempt(self, stage: str, setting: jobs.Setting, job: Job) -> bool:
        """Returns whether the job got a result, good or bad, before the call's time ran out."""
        start = time.monotonic()
        if start >= self.deadline:
            return False
        answer = self.work / "tmp" / f"{stage} {job.name}.json"
        request = json.dumps({"setting": asdict(setting), **asdict(job)})
        with answer.with_suffix(".log").open("w+", errors="replace") as log:
            command = [sys.executable, str(KIT), "--job", request, str(answer)]
            process = subprocess.Popen(
                command, env=self.variables, stdout=log, stderr=log, start_new_session=True
            )
            self.running.add(process.pid)
            try:
                ending = f"ended with {process.wait(min(JOB_SECONDS, self.deadline - start))}"
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
                ending = f"gave no result in {JOB_SECONDS} seconds"
            self.running.discard(process.pid)
            log.seek(0)
            result: Record = {"failure": f"the job {ending}: {abridged(log.read())}"}
        if not process.returncode:
            result = json.loads(answer.read_text())
        elif time.monotonic() >= self.deadline:
            return False
        result["seconds"] = time.monotonic() - start
        self.report.add(stage, job.name, result)
        print(f"{stage}: {job.name}: {'FAILED' if 'failure' in result else 'done'}", flush=True)
        return True


def run_stage(call: Call, name: str, options: argparse.Namespace) -> int:
    """Returns how many of its jobs are left."""
    report = call.report
    pytorch = report.results("device").get("pytorch", {})
    setting = jobs.Setting(
        str(call.work), report.data["device"], bool(pytorch.get("version")), options.quick
    )
    done = {
        job for job, it in report.results(name).items() if not (options.retry and "failure" in it)
    }
    plan = Plan(options.quick, options.models, pytorch)
    waiting = [job for job in STAGES[name].jobs(plan) if job.name not in done]
    width = options.jobs or min(max(report.data["host"]["cores"] // 2, 1), 8)
    with ThreadPoolExecutor(1 if STAGES[name].is_timed else width) as pool:
        try:
            return list(pool.map(partial(call.attempt, name, setting), waiting)).count(False)
        except BaseException:
            call.stop()
            raise


def run_stages(options: argparse.Namespace) -> int:
    deadline = time.monotonic() + (options.seconds or math.inf)
    work = options.work.resolve() / "kit"  # What is deleted there is then surely the kit's own.
    account, variables = machine.set_up(work, options.driver, options.device)
    options.report.parent.mkdir(parents=True, exist_ok=True)
    report = Report(options.report, account, options.quick, [work])
    report.save()
    call = Call(report, variables, work, deadline)
    chosen = [name for name in STAGES if name in ("device", *(options.stages or STAGES))]
    left = sum(run_stage(call, name, options) for name in chosen)
    print("", *report.summary(), sep="\n")
    if left:
        print(f"\n{left} jobs are left. Run the same command again to go on.")
        return IS_UNFINISHED
    print(f"\nThe report is {options.report}.")
    return 1 if report.failures() else 0


def main(arguments: Sequence[str]) -> int:
    if arguments[:1] == ["--job"]:
        return do_job(json.loads(arguments[1]), Path(arguments[2]))
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return run_stages(parse(arguments))
    except (KitError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
