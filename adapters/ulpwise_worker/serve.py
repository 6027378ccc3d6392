"""The exchange. A message is one line of JSON, then as many bytes as its `bytes` says."""

from __future__ import annotations

import contextlib
import faulthandler
import fcntl
import functools
import gc
import json
import os
import signal
import sys
import time
import traceback
from collections.abc import Sequence
from io import BufferedReader, BufferedWriter
from typing import Any, Callable, NoReturn

from .errors import SetupError, SubjectError, describe
from .loading import keep_bytecode_under

# Starts each reply. Any other line in the pipe is a crash report or a start-up script's print.
MARK = b"\n@ulpwise "
HEARTBEAT = b'\n@ulpwise-heartbeat {"returned":%d,"calls_left":%d,"took":[%d,%d]}\n'
HEARTBEAT_NANOSECONDS = 50_000_000
PIPE_BYTES = 1 << 20
# Batches up to this size share one buffer, since fresh pages cost more than small calls do.
SPARE_BYTES = 1 << 23
# A script holds its case's data. Past this size, only the case file is of use.
MAX_SCRIPT_BYTES = 1 << 25
NO_SCRIPT = """\
import sys

print("This case is too large for a script. Pass its case file to `ulpwise replay`.")
sys.exit(2)
"""
PR_SET_PDEATHSIG = 1


def serve(requests: BufferedReader, replies: BufferedWriter) -> NoReturn:
    """Answers requests until the pipe closes, then exits without waiting for any thread."""
    status = 0
    try:
        guard_process(requests, replies)
        answer_all(requests, replies)
    except SubjectError as error:
        send(replies, {"error": {error.kind: str(error)}})
    except SystemExit as leaving:
        status = leaving.code if isinstance(leaving.code, int) else int(leaving.code is not None)
        replies.write(describe(leaving).encode(errors="replace"))
    except BaseException:
        status = 1
        replies.write(traceback.format_exc().encode(errors="replace"))
    finally:
        for stream in (replies, sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):
                stream.flush()
        os._exit(status)


def guard_process(requests: BufferedReader, replies: BufferedWriter) -> None:
    """Makes sure that each end of the pipes learns of the other's death."""
    faulthandler.enable(replies)

    def let_go_of_pipes() -> None:
        for pipe in (requests, replies):
            os.dup2(0, pipe.fileno(), inheritable=False)

    os.register_at_fork(after_in_child=let_go_of_pipes)
    if sys.platform == "linux":
        with contextlib.suppress(ImportError, AttributeError, OSError):
            import ctypes

            # A call that hangs never sees the pipe close.
            ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
            for pipe in (requests, replies):
                fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, PIPE_BYTES)


def answer_all(requests: BufferedReader, replies: BufferedWriter) -> None:
    options = json.loads(requests.readline())
    if options.get("bytecode"):
        keep_bytecode_under(options["bytecode"])
    try:
        import numpy  # noqa: F401
    except ImportError as error:
        raise SetupError(
            f"{sys.executable} cannot import NumPy: {error}\n"
            f"hint: run `{sys.executable} -m pip install numpy`, or name another with --python"
        ) from error
    from .arrays import aligned_bytes
    from .batch import run_batch
    from .kernels import record_kernels
    from .plans import read_plans
    from .script import Script
    from .subject import Subject

    subject = Subject(options)
    send(replies, subject.describe())
    # The collector need not visit a framework's many objects again and again.
    gc.freeze()
    spare = aligned_bytes(SPARE_BYTES)
    for line in requests:
        request = json.loads(line)
        size, plans, steps = request["bytes"], read_plans(request), request["steps"]
        arena = spare[:size] if size <= SPARE_BYTES else aligned_bytes(size)
        if requests.readinto(arena.data) < size:
            return
        run = functools.partial(run_batch, subject, plans, steps, arena)
        if request["wanted"] == "outcomes":
            # A giant call has a longer time limit than the one that a heartbeat would start.
            beats = (
                []
                if any(plan.giant for plan in plans)
                else [heartbeats(replies, *request["place"])]
            )
            send(replies, *run(request["separate"], *beats))
        elif request["wanted"] == "script":
            text = Script(subject, request, arena).text()
            send(replies, {"files": {".py": text if len(text) <= MAX_SCRIPT_BYTES else NO_SCRIPT}})
        else:
            send(replies, {"files": record_kernels(functools.partial(run, True))})


def heartbeats(replies: BufferedWriter, before: int, calls: int) -> Callable[[], None]:
    """Starts the time limit of a request's first call, and returns what starts that of the next.

    The request is part of a batch of so many `calls`, of which some came `before` it.
    Most calls take microseconds, so they only read the clock.
    """
    returned, called, sent = before - 1, time.monotonic_ns(), 0

    def after_call() -> None:
        nonlocal returned, called, sent
        returned, now = returned + 1, time.monotonic_ns()
        if now - sent > HEARTBEAT_NANOSECONDS or returned == calls:
            replies.write(HEARTBEAT % (returned, calls - returned, *divmod(now - called, 10**9)))
            replies.flush()
            sent = now
        called = now

    after_call()
    return after_call


def send(replies: BufferedWriter, message: dict[str, Any], chunks: Sequence[Any] = ()) -> None:
    message["bytes"] = sum(map(len, chunks))
    # An exception's text may hold lone surrogates, which the other end's JSON would refuse.
    text = json.dumps(message, ensure_ascii=False, check_circular=False).encode(errors="replace")
    replies.write(MARK + text + b"\n")
    replies.writelines(chunks)
    replies.flush()
