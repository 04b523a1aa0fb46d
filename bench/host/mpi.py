"""Runs MPI jobs where they reach nothing else.

Open MPI's launcher listens on every address, whatever it is told. So each job gets a network
namespace of its own, which has only loopback.
"""

import os
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

ISOLATED = [
    *("unshare", "--map-root-user", "--net"),
    *("sh", "-c", 'PATH=$PATH:/usr/sbin ip link set lo up && exec "$@"', "isolated"),
]

MPI_SETTINGS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_plm": "isolated",  # no ssh
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",  # some machines forbid the others
    "HWLOC_COMPONENTS": "-gl,-opencl",  # which would look for X servers, and load drivers
}


@cache
def session_folder() -> TemporaryDirectory[str]:
    """Launchers that share one fail to start when another removes it as it ends."""
    return TemporaryDirectory(prefix="mpi-", ignore_cleanup_errors=True)


def mpi_environment(**changes: str) -> dict[str, str]:
    folder = {"OMPI_MCA_orte_tmpdir_base": session_folder().name}
    return {**os.environ, **MPI_SETTINGS, **folder, **changes}


def on_hosts(count: int, megabits: int = 0) -> list[str]:
    """What goes before a command so that its job runs on hosts that are network namespaces.

    Each host's link carries so many megabits in a second, or with 0, as many as it can.
    """
    return [str(Path(__file__).with_name("hosts.sh")), str(count), str(megabits)]
