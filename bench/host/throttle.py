"""Runs a program as on a machine that is busy with other work: for a quarter of the time."""

import signal
import subprocess
import sys
import time

RUN_SECONDS, STOP_SECONDS = 0.002, 0.006

if __name__ == "__main__":
    with subprocess.Popen(sys.argv[1:], close_fds=False) as program:
        while program.poll() is None:
            program.send_signal(signal.SIGSTOP)
            time.sleep(STOP_SECONDS)
            program.send_signal(signal.SIGCONT)
            time.sleep(RUN_SECONDS)
    sys.exit(program.returncode)
