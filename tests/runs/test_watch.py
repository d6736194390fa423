"""Three processes linked as ranks are, without torch, so that every way of ending is quick to try."""

import multiprocessing
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

import pytest

from komatrain.errors import Stopped
from komatrain.runs.watch import Watch
from tests.support import stand_in

RANK = """
import ctypes, os, socket, sys
from komatrain.errors import Stopped, UserError
from komatrain.runs import watch as module

module.FIRST_RANKS_SECONDS = module.OTHER_RANKS_SECONDS = 1.0
module._NEWS_SECONDS = 0.1
rank, is_stuck, *links = map(int, sys.argv[1:])
watch = module.Watch()
watch.advanced = lambda: True
try:
    with watch.running(), watch.as_rank(rank):
        for other, link in enumerate(links, 0 if rank else 1):
            os.set_inheritable(link, False)
            watch.link(socket.socket(fileno=link), other)
        print(flush=True)
        if is_stuck:  # as in a collective: in C, where no handler runs
            ctypes.CDLL(None).system(b"read line")
        raise ValueError(input())
except Stopped as stop:
    print(stop.requeued)
    sys.exit(128 + stop.signal_number)
except UserError as error:
    print(error)
    sys.exit(2)
"""


@contextmanager
def three_ranks(stuck=False):
    with ExitStack() as stack:
        with ExitStack() as sockets:
            pairs = [[sockets.enter_context(end).fileno() for end in socket.socketpair()] for _ in range(2)]
            ranks = []
            for rank, links in enumerate([[pairs[0][0], pairs[1][0]], [pairs[0][1]], [pairs[1][1]]]):
                command = [sys.executable, "-c", RANK, *map(str, (rank, int(stuck), *links))]
                pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
                ranks.append(stack.enter_context(subprocess.Popen(command, pass_fds=links, text=True, **pipes)))
                stack.callback(ranks[-1].kill)
        for rank in ranks:
            rank.stdout.readline()
        yield ranks


@pytest.mark.parametrize("stuck", [False, True])
@pytest.mark.parametrize("victim", [0, 2])
def test_a_signal_to_one_rank_stops_all_and_requeues_once(tmp_path, monkeypatch, victim, stuck):
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    stand_in(monkeypatch, tmp_path, "scontrol", f"echo $1 >> {tmp_path}/asked")
    with three_ranks(stuck) as ranks:
        ranks[victim].send_signal(signal.SIGUSR1)
        assert {rank.wait(20) for rank in ranks} == {128 + signal.SIGUSR1}
        if not stuck:
            assert {rank.stdout.read() for rank in ranks} == {"True\n"}
    assert (tmp_path / "asked").read_text() == "show\nrequeue\n"


@pytest.mark.parametrize("victim", [0, 2])
def test_the_death_of_one_rank_ends_all_and_they_name_it(victim):
    with three_ranks() as ranks:
        ranks.pop(victim).kill()
        assert all(rank.wait(20) == 2 and f"Rank {victim} has ended" in rank.stdout.read() for rank in ranks)


def test_the_first_rank_reports_anothers_error():
    with three_ranks() as ranks:
        print("a bad page", file=ranks[1].stdin, flush=True)
        assert ranks[0].wait(20) == ranks[2].wait(20) == 2
        assert ranks[0].stdout.read() == "Rank 1 failed. ValueError: a bad page\n"


def test_a_forked_childs_signal_is_its_own_and_the_handlers_are_put_back():
    before, fork = signal.getsignal(signal.SIGTERM), multiprocessing.get_context("fork")
    with pytest.raises(Stopped) as stop, Watch().running():
        began = fork.Event()
        child = fork.Process(target=lambda: (began.set(), time.sleep(20)))
        child.start()
        began.wait()
        child.terminate()
        child.join()
        os.kill(os.getpid(), signal.SIGUSR2)
        time.sleep(20)
    assert child.exitcode == -signal.SIGTERM and stop.value.signal_number == signal.SIGUSR2
    assert signal.getsignal(signal.SIGTERM) is before


def test_a_stop_that_is_swallowed_comes_again_and_unwinding_is_left_in_peace(monkeypatch):
    class Swallowing:
        def __del__(self):
            os.kill(os.getpid(), signal.SIGTERM)
            time.sleep(20)

    monkeypatch.setattr(sys, "unraisablehook", lambda _: None)  # pytest's own would keep the exception
    reached = []
    with pytest.raises(Stopped), Watch().running():
        try:
            Swallowing()
            time.sleep(20)
            reached.append("the end of the work")
        finally:
            time.sleep(1.2)
            reached.append("the end of unwinding")
    assert reached == ["the end of unwinding"]
