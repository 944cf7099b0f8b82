"""Finds the input that crashes a worker. Ray would start the worker on it again for ever."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from crosslens.errors import EncoderError

MOST_CRASHES = 2
"""For a block, after which its inputs are tried singly; and then for an input, after which it is given up."""


class Attempts:
    """A Ray actor beside the writer. It counts the attempts that were begun and never ended."""

    def __init__(self) -> None:
        self._unfinished = Counter[Hashable]()

    def begin(self, work: Hashable) -> bool:
        """Note an attempt, or say that there have been enough."""
        self._unfinished[work] += 1
        return self._unfinished[work] <= MOST_CRASHES

    def end(self, work: Hashable) -> None:
        """Note that an attempt did not crash."""
        del self._unfinished[work]


def start_counting() -> Any:
    """Return a handle to a new `Attempts`, on the writer's node, which the run cannot outlive."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=True)
    as_an_actor = ray.remote(num_cpus=0, max_restarts=-1, max_task_retries=-1, scheduling_strategy=here)
    return as_an_actor(Attempts).remote()


def despite_crashes[Input, Result](
    attempts: Any,
    block: int,
    inputs: Sequence[Input],
    run: Callable[[Sequence[Input]], list[Result]],
    give_up: Callable[[Input], Result] | None,
) -> list[Result]:
    """Run a block in a worker, which may be its replacement's replacement. `attempts` is a handle to `Attempts`."""
    import ray

    def attempt(work: Hashable, some: Sequence[Input]) -> list[Result] | None:
        if not ray.get(attempts.begin.remote(work)):
            return None
        results = run(some)
        ray.get(attempts.end.remote(work))
        return results

    if (results := attempt(block, inputs)) is not None:
        return results
    results = []
    for place, one in enumerate(inputs):
        if (own := attempt((block, place), [one])) is not None:
            results += own
        elif give_up:
            results.append(give_up(one))
        else:
            raise EncoderError("it crashed again and again on the same input, perhaps for lack of memory")
    return results
