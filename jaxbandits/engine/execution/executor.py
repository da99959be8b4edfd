"""The one executor: jobs on every core or device, in calls that Ctrl-C can come between."""

import collections
import concurrent.futures
import itertools
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from ...numerics import backend
from ..loop.run import Report, Schedule
from .compiling import Programs, fixed_inputs, programs_for
from .job import Job, Lanes
from .tiles import Tiling, choose_tiling, cores

_CALL_SECONDS = 0.1
_OVERHEADS = 8  # a call lasts at least so many times its fixed cost, such as copying a large state
_TASKS_AHEAD = 32  # that are traced while a long one plays
_ACCELERATOR_THREADS = 4  # so that it has the next call while the last one's reports are copied


class Task(NamedTuple):
    """Lanes of a job to play."""

    job: Job
    lanes: np.ndarray | None = None  # by number; all of them by default
    tiling: Tiling | None = None
    into: Report | None = None  # for the reports of all the job's lanes, if they are all played
    resumed: Sequence[tuple[np.ndarray, Callable[["Block"], "Block"]]] = ()  # more, each restored
    tag: Any = None  # the caller's


class Block(NamedTuple):
    """Some lanes of a task, at or on their way to the horizon."""

    task: Task
    lanes: np.ndarray
    t: int  # rounds played
    runs: Any  # what they continue from
    report: Report  # a row for each lane, filled through round t, and updated in place
    rounds: int = 0  # of all its lanes, since it was last yielded
    over: bool = False  # whether all its lanes have stopped, so that later rounds cost nothing

    @property
    def finished(self) -> bool:
        return self.t == self.task.job.horizon


def execute(tasks: Iterable[Task]) -> Generator[Block, None, None]:
    """Play the tasks, and yield each block after each of its calls, in no fixed order.

    Other blocks play on while the caller has one, and the next tasks are compiled meanwhile.
    """
    threads = cores() if backend.on_cpu() else _ACCELERATOR_THREADS
    compilers, players = map(concurrent.futures.ThreadPoolExecutor, (cores(), threads))
    running: dict[Any, tuple[_Player, int]] = {}
    ready = _Ahead(_Player(task, compilers) for task in tasks)
    waiting = ((player, start) for player in ready for start in player.starts())
    try:
        while True:
            # One spare block a thread keeps it busy while this thread is not.
            while len(running) < 2 * threads and (following := next(waiting, None)):
                player, start = following
                running[players.submit(player.begin, *start)] = player, 0
            if not running:
                return
            # With no timeout, Windows would not deliver Ctrl-C.
            is_busy = any(call.done() for call in running) or ready.make_one()
            for call in concurrent.futures.wait(
                running, 0.5 * (not is_busy), "FIRST_COMPLETED"
            ).done:
                (player, before), block = running.pop(call), call.result()
                yield block._replace(rounds=(block.t - before) * len(block.lanes))
                if not block.finished:
                    running[players.submit(player.advance, block)] = player, block.t
    finally:
        for pool in (compilers, players):
            pool.shutdown(wait=False, cancel_futures=True)
        for pool in (compilers, players):
            pool.shutdown()


class _Ahead:
    """The items in their order, some of which are made before they are asked for."""

    def __init__(self, items: Iterator[Any]) -> None:
        self._items, self._made = items, collections.deque[Any]()

    def make_one(self) -> bool:
        """Whether there was another, and room for it."""
        count = len(self._made)
        self._made.extend(itertools.islice(self._items, int(count < _TASKS_AHEAD)))
        return len(self._made) > count

    def __iter__(self) -> Iterator[Any]:
        while self._made or self.make_one():
            yield self._made.popleft()


class _Player:
    """A task with its programs. Any thread may play its blocks."""

    def __init__(self, task: Task, compilers: concurrent.futures.Executor) -> None:
        self.task, self.job, self.stops = task, task.job, task.job.stops
        self.tiling = task.tiling or choose_tiling(task.job)
        self.programs: Programs = programs_for(task.job, self.tiling)
        for program in (self.programs.advance, self.programs.begin):
            compilers.submit(program.compiled)
        with self.job.precision():
            self.fixed = jax.device_get(fixed_inputs(self.job)[0])
            if self.tiling.platform != "cpu":
                self.fixed = jax.device_put(self.fixed, self.tiling.sharding())

    def starts(self) -> Iterator[tuple[np.ndarray, Any]]:
        yield from self.task.resumed
        chosen, count = self.task.lanes, self.tiling.lanes
        size = self.job.size if chosen is None else len(chosen)
        for first in range(0, size, count):
            positions = np.arange(first, min(first + count, size))
            yield positions if chosen is None else chosen[positions], None

    def _take(self, numbers: np.ndarray) -> Lanes:
        """XLA's programs take a fixed number of lanes, and a host's kernel any."""
        is_free = self.programs.engine == "kernel" and self.tiling.platform == "cpu"
        return self.job.take(numbers, len(numbers) if is_free else self.tiling.lanes)

    def begin(self, numbers: np.ndarray, restore: Callable[[Block], Block] | None) -> Block:
        if self.task.into is None:
            report = self.job.room(len(numbers))
        else:
            report = jax.tree.map(lambda x: x[numbers[0] : numbers[-1] + 1], self.task.into)
        with self.job.precision():
            lanes = self._take(numbers)
            runs = self.programs.begin.compiled()(self.fixed, lanes)
        block = Block(self.task, numbers, 0, runs, report)
        return self.advance(restore(block) if restore else block, lanes.own)

    def advance(self, block: Block, own: Any = None) -> Block:
        job, programs, slots = self.job, self.programs, self.tiling.slots
        done = int(np.searchsorted(self.stops, block.t, side="right"))
        ahead = self.stops[done : done + slots - 1]
        end = int(ahead[-1]) if block.over else min(block.t + programs.reach, int(ahead[-1]))
        reached = ahead[ahead <= end]
        stops = np.append(reached, np.full(slots - len(reached), end)).astype(job.rounds)
        schedule = Schedule(job.rounds(block.t), stops, np.int32(len(reached)))
        with job.precision():
            own = self._take(block.lanes).own if own is None else own
            advance, started = programs.advance.compiled(), time.perf_counter()
            runs, report = jax.block_until_ready(advance((self.fixed, schedule), (own, block.runs)))
        seconds, last = time.perf_counter() - started, job.observer.last_round(report.final)
        if (played := (last or end) - block.t) > 0:
            programs.quickest = min(programs.quickest, seconds)
            wanted = max(_CALL_SECONDS, _OVERHEADS * programs.quickest)
            reach = min(int(played / seconds * wanted), 8 * programs.reach)
            programs.reach = max(16, reach, programs.reach if last else 0)
        block = block._replace(t=end, runs=runs, over=last is not None)
        _store(block, reached, report)
        return block


def _store(block: Block, reached: np.ndarray, report: Report) -> None:
    job, kept, lanes = block.task.job, block.report, slice(len(block.lanes))

    def copy(whole: Any, part: Any, into: Any, rows: Any) -> None:
        for target, source in zip(jax.tree.leaves(whole), jax.tree.leaves(part), strict=True):
            target[:, into] = np.asarray(source)[lanes, rows]

    if len(reached):
        columns = slice(*np.searchsorted(job.save_at, [reached[0], reached[-1] + 1]))
        every = slice(len(reached))
        rows = job.save_at[columns] - reached[0] if job.observer.traces else every
        copy(kept.saved, report.saved, columns, rows)
        copy(kept.traced, report.traced, slice(reached[0] - 1, reached[-1]), every)
    if block.finished:
        copy(kept.final, report.final, ..., ...)
