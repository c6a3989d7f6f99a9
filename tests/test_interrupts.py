"""Ctrl-C stops a command wherever it lands, and lets it clean up."""

import subprocess
import sys
import textwrap

import pytest

PROGRAM = """import signal, time, weakref
from contextlib import suppress
from marl_pipeline import cli
from marl_pipeline.commands.interrupts import REPEAT_SECONDS, until_interrupted

# A shell's background jobs ignore Ctrl-C, and nohup a closed terminal.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)

@cli.app.command()
def work():
{body}

cli.main()"""
STOPPED = 130


def command(body):
    script = PROGRAM.format(body=textwrap.indent(body, "    "))
    done = subprocess.run([sys.executable, "-c", script, "work"], capture_output=True, text=True, check=False)
    assert not done.stderr
    return done.returncode, done.stdout.strip()


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_an_interrupt_that_a_library_drops_twice_still_stops_the_command(name):
    body = f"""with suppress(KeyboardInterrupt): signal.raise_signal(signal.{name})
with suppress(KeyboardInterrupt): time.sleep(10)
time.sleep(10)
print("went on")"""
    assert command(body) == (STOPPED, "")


@pytest.mark.parametrize(
    "interrupt",
    ["signal.raise_signal(signal.SIGINT)", "weakref.finalize(set(), signal.raise_signal, signal.SIGINT)"],
    ids=["plainly", "in a finaliser"],
)
def test_cleaning_up_is_not_cut_short(interrupt):
    body = f"""try:
    {interrupt}
    time.sleep(10)
finally:
    try: raise OSError
    except OSError: time.sleep(2.5 * REPEAT_SECONDS)
    print("cleaned up")"""
    assert command(body) == (STOPPED, "cleaned up")


def test_a_second_ctrl_c_cuts_cleaning_up_short():
    body = """try: signal.raise_signal(signal.SIGINT)
finally:
    signal.raise_signal(signal.SIGINT)
    print("cleaned up")"""
    assert command(body) == (STOPPED, "")


def test_ctrl_c_is_the_normal_end_of_a_server():
    body = """with until_interrupted(): signal.raise_signal(signal.SIGINT)
time.sleep(2.5 * REPEAT_SECONDS)
print("has stopped")"""
    assert command(body) == (0, "has stopped")


def test_a_slow_exit_is_not_interrupted_again():
    body = """import atexit
atexit.register(time.sleep, 2.5 * REPEAT_SECONDS)
signal.raise_signal(signal.SIGINT)"""
    assert command(body) == (STOPPED, "")
