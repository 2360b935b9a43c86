"""Gives work to a user's executor, and tells what the work raised from the death of a worker."""

from __future__ import annotations

import inspect
import multiprocessing
import os
import threading
import uuid
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

from attnparity import _core

_T = TypeVar("_T")


@dataclass(frozen=True)
class Death:
    """The executor returned nothing, as when the worker was killed."""

    error: Exception

    @property
    def took_all(self) -> bool:
        """The executor then fails all its work, of which most had no part in it."""
        return isinstance(self.error, BrokenExecutor)

    def __str__(self) -> str:
        return f"{type(self.error).__name__}: {' '.join(str(self.error).split())}"


class _Task:
    """Runs in the worker. Dask takes equal tasks for one, so each is made unlike the others."""

    turn = threading.Lock()
    """Threads take turns: a call of the function sets the process's random seeds, allocator and compiler limits."""

    def __init__(self, work: Callable[[], Any]) -> None:
        self._work, self._identity = work, uuid.uuid4()

    def run(self) -> tuple[Any, Exception | None]:
        try:
            with _Task.turn, _own_share_of_cores():
                return self._work(), None
        except Exception as error:
            return None, error


os.register_at_fork(after_in_child=lambda: setattr(_Task, "turn", threading.Lock()))


@contextmanager
def _own_share_of_cores() -> Iterator[None]:
    """A pool's process has siblings on the other cores. If it was forked, OpenMP would also wait for lost threads."""
    if multiprocessing.parent_process() is None:
        yield
        return
    of_torch, of_core = torch.get_num_threads(), _core.thread_count()
    torch.set_num_threads(1)
    _core.set_thread_count(1)
    try:
        yield
    finally:
        torch.set_num_threads(of_torch)
        _core.set_thread_count(of_core)


def _another_like(broken: Executor) -> Executor:
    """No executor tells its settings, but Python's and loky's keep each argument under its name with an underscore."""
    kind = type(broken)
    try:
        names = inspect.signature(kind).parameters
        settings = {name: getattr(broken, f"_{name}") for name in names if hasattr(broken, f"_{name}")}
        if "max_workers" not in settings:
            raise TypeError("its settings are unknown")
        return kind(**settings)
    except Exception as error:
        raise RuntimeError(
            f"a worker died and broke the executor, and no other {kind.__name__} could be made ({error}). "
            "Give a plain ProcessPoolExecutor, or an executor that outlives its workers, as Dask's does"
        ) from error


class Workers:
    """Of a future, it uses only `result` and `cancel`. Leaving its block ends any executor that it had to make."""

    def __init__(self, executor: Executor) -> None:
        if isinstance(executor, type) or not callable(getattr(executor, "submit", None)):
            raise TypeError(f"executor must be a concurrent.futures.Executor, got {executor!r}")
        self._given = self._executor = executor

    @property
    def note(self) -> str | None:
        if self._executor is self._given:
            return None
        kind = type(self._given).__name__
        return f"A worker's death broke the {kind} for good, so the run went on in a new one of the same settings."

    def begin(self, work: Callable[[], _T]) -> _T:
        """For work that cannot kill a worker, and is the first to carry the user's objects there."""
        try:
            (outcome,) = self._outcomes([work])
        except Exception as error:  # Dask pickles in `submit`, and others later.
            outcome = Death(error)
        if not isinstance(outcome, Death):
            return _value_of(outcome)  # type: ignore[no-any-return]
        raise ValueError(
            f"the executor could not bring the function to a worker: {outcome}\nIt must be running, and able to pickle "
            "the function: define that at the top level of a module which the workers can import."
        ) from outcome.error

    def call(self, work: Callable[[], _T]) -> _T:
        """For work that cannot kill a worker, so that a failing executor is not taken for a failing function."""
        (outcome,) = self.attempt([work])
        if isinstance(outcome, Death):
            raise RuntimeError(f"the executor fails work that does not call the function: {outcome}") from outcome.error
        return outcome

    def attempt(
        self, works: Sequence[Callable[[], _T]], on_each: Callable[[_T], None] | None = None
    ) -> list[_T | Death]:
        """All at once. It raises what the first of them raises."""
        values: list[_T | Death] = []
        with closing(self._outcomes(works)) as outcomes:
            for outcome in outcomes:
                values.append(value := outcome if isinstance(outcome, Death) else _value_of(outcome))
                if on_each is not None and not isinstance(value, Death):
                    on_each(value)
        return values

    def _outcomes(self, works: Sequence[Callable[[], Any]]) -> Generator[Any, None, None]:
        pending: deque[Future[Any]] = deque()
        try:
            pending.extend(self._submit(_Task(work)) for work in works)
            while pending:
                outcome = _outcome_of(pending[0])
                pending.popleft()
                yield outcome
        finally:
            for future in pending:
                future.cancel()

    def _submit(self, task: _Task) -> Future[Any]:
        try:
            return self._executor.submit(_Task.run, task)
        except BrokenExecutor:
            self._executor = _another_like(self._executor)
            return self._executor.submit(_Task.run, task)

    def __enter__(self) -> Workers:
        return self

    def __exit__(self, kind: object, *error: object) -> None:
        if self._executor is not self._given:
            self._executor.shutdown(wait=kind is None)


def _outcome_of(future: Future[Any]) -> Any:
    try:
        return future.result()
    except CancelledError:
        raise RuntimeError(
            "the executor cancelled a shard of the gate: keep it running until the gate returns"
        ) from None
    except Exception as error:
        return Death(error)


def _value_of(outcome: tuple[_T, Exception | None]) -> _T:
    value, error = outcome
    if error is not None:
        raise error
    return value
