"""Under `run`, each signal reaches the program once."""

import os
import signal
import subprocess

import psutil
import pytest
from commands import COMMAND, command, write

pytestmark = pytest.mark.usefixtures("in_tmp_path")
CATCHABLE = sorted(signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP})


def start():
    options = {"stdout": subprocess.PIPE, "stdin": subprocess.PIPE, "text": True}
    # A group of its own in our session: a terminal's signals do not stop an orphaned one.
    return subprocess.Popen([*COMMAND, "run", "program.py"], preexec_fn=os.setpgrp, **options)


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_every_signal_arrives_once(send):
    write("""
        import signal
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        while input("ready\\n"):
            print(int(signal.sigwait(signal.valid_signals())), flush=True)
            assert not signal.sigtimedwait(signal.valid_signals(), 0.06)
    """)
    with start() as process:
        for number in CATCHABLE:
            assert process.stdout.readline() == "ready\n"
            print("more", file=process.stdin, flush=True)
            send(process.pid, number)
            assert int(process.stdout.readline()) == number
        process.communicate("\n")
    assert process.returncode == 0


def test_ctrl_z_stops_both_and_both_go_on():
    write("print(input('ready\\n'))")
    with start() as process:
        process.stdout.readline()
        process.send_signal(signal.SIGTSTP)
        assert os.WSTOPSIG(os.waitpid(process.pid, os.WUNTRACED)[1]) == signal.SIGTSTP
        assert "stopped" in [each.status() for each in psutil.Process(process.pid).children()]
        process.send_signal(signal.SIGCONT)
        assert process.communicate("again\n")[0] == "again\n"
    assert process.returncode == 0


def test_the_program_inherits_what_is_ignored_and_blocked():
    write(
        "from signal import *\nprint(getsignal(SIGHUP), getsignal(SIGCHLD), pthread_sigmask(0, []))"
    )

    def prepare():
        signal.signal(signal.SIGHUP, signal.SIG_IGN), signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])

    plain, traced = (
        subprocess.check_output([*each, "program.py"], preexec_fn=prepare)
        for each in (COMMAND[:1], [*COMMAND, "run"])
    )
    assert traced == plain and b"SIGUSR2" in plain


def test_a_crash_is_the_runs_status():
    write("import os, resource\nresource.setrlimit(resource.RLIMIT_CORE, (0, 0))\nos.abort()")
    command("run", "program.py", status=-signal.SIGABRT)
