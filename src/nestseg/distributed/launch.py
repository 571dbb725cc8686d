"""`--devices N`: this process leads, and starts the others on this machine.

They are fresh interpreters that run this module, so the caller's script needs no `__main__` guard.
"""

import os
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import torch
import torch.distributed as dist

from nestseg.datasets import Cases
from nestseg.distributed.data_parallel import follow
from nestseg.distributed.group import PATIENCE, SharedInputError, joined
from nestseg.distributed.ranks import Ranks
from nestseg.errors import InputError
from nestseg.training.learner import MidStepError
from nestseg.training.own import OwnParts

READY = b"ready\n"
MOST_DEVICES = 64


@contextmanager
def on_devices(
    devices: int | None, kind: str | None, ranks: Ranks, data: list[Path | Cases], own: OwnParts
) -> Iterator[Ranks]:
    """Yield this process's rank, while the others run."""
    if devices is None or devices == ranks.size:
        yield ranks
        return
    _check(devices, 0 if kind == "cpu" else torch.cuda.device_count(), ranks)
    if any(isinstance(each, Cases) for each in data) or own.fields:
        cause = "cannot pass arrays, or your own network or loss, to other processes"
        raise InputError(f"devices={devices}", cause, "Start your script with torchrun instead")
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="nestseg-"))
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        threads = max(torch.get_num_threads() // devices, 1)
        torch.set_num_threads(threads)
        stack.enter_context(_on_loopback())
        stack.callback(lambda: dist.is_initialized() and dist.destroy_process_group())
        others = [_start(stack, threads, rank, devices, folder, *data) for rank in range(1, devices)]
        for rank, other in enumerate(others, 1):
            if not other.stdout or READY not in other.stdout:
                raise RuntimeError(f"Process {rank} did not start, and ended with status {other.wait()}.")
        _meet(leader := Ranks(0, devices, 0), folder)
        try:
            yield leader
        except RuntimeError as error:
            error.add_note("If one of the other processes was killed, --resume goes on with the run.")
            raise


def _check(devices: int, cards: int, ranks: Ranks) -> None:
    option = f"--devices {devices}"
    if ranks.size > 1 or dist.is_initialized():
        raise InputError(option, "starts processes, which torchrun has done already", "Leave it out")
    if sys.platform == "win32":
        raise InputError(option, "cannot join processes on Windows", "Leave it out, or run under WSL 2")
    if not 1 <= devices <= (cards or MOST_DEVICES):
        found = f"cannot be had with {cards} GPU(s)" if cards else "is no usable number of processes"
        raise InputError(option, found, f"Give 1 to {cards or MOST_DEVICES}")


@contextmanager
def _on_loopback() -> Iterator[None]:
    """Otherwise the processes would listen on the machine's public address."""
    unset = [name for name in ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME") if name not in os.environ]
    os.environ.update(dict.fromkeys(unset, socket.if_indextoname(1)))
    try:
        yield
    finally:
        for name in unset:
            del os.environ[name]


def _start(stack: ExitStack, threads: int, *arguments: object) -> "subprocess.Popen[bytes]":
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, *map(str, arguments)],
        env=os.environ | {"OMP_NUM_THREADS": str(threads), "PYTHONPATH": os.pathsep.join(sys.path)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,  # Ctrl-C goes to the leader alone
    )
    stack.enter_context(process)
    stack.callback(process.kill)
    return process


def _meet(ranks: Ranks, folder: str) -> None:
    store = dist.FileStore(str(Path(folder) / "store"), ranks.size)
    dist.init_process_group("gloo", store=store, rank=ranks.rank, world_size=ranks.size, timeout=PATIENCE)


def _end_with_leader() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def _serve(rank: str, size: str, folder: str, *data: str) -> None:
    threading.Thread(target=_end_with_leader, daemon=True).start()
    os.write(sys.stdout.fileno(), READY)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # nobody reads the pipe any more
    _meet(ranks := Ranks(int(rank), int(size), int(rank)), folder)
    try:
        with suppress(SharedInputError, KeyboardInterrupt, SystemExit), joined(ranks) as group:
            follow(group, [*map(Path, data)], OwnParts())
    except MidStepError as error:
        sys.exit(f"Error: {error}")
    _end_with_leader()


if __name__ == "__main__":
    _serve(*sys.argv[1:])
