"""Runs MPI jobs where they reach nothing else."""

from support import DNNC, Result, run

from bench.host.mpi import ISOLATED, mpi_environment


def run_job(*words: object, status: int = 0, **settings: str) -> Result:
    """Runs mpirun, or a program that starts it. `settings` are further environment variables."""
    return run(*ISOLATED, *words, status=status, env=mpi_environment(**settings), timeout=600)


def dnnc_job(*arguments: object, status: int = 0, **settings: str) -> Result:
    return run_job(DNNC, *arguments, status=status, **settings)
