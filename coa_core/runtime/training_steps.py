"""A training stage's steps: shown, logged, and saved so that it can go on after a crash."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from coa_core.runtime.resume import EXTENDABLE
from coa_core.runtime.run import StageRun
from coa_core.system.processes import all_gather, rank
from coa_core.system.progress import progress
from coa_core.training.learner.learner import Learner
from coa_core.training.snapshots import Snapshots, Stateful

log = logging.getLogger(__name__)
_WRITING_SHARE = 0.1  # of the time, at most, does the disk spend on snapshots


@contextmanager
def resumable_steps(
    tracker: StageRun, learners: Sequence[Learner], steps: int, shown: str, **parts: Stateful
) -> Iterator[Callable[[Mapping[str, float]], None]]:
    """Restores the learners, the parts and the curve. Call what it yields after each step."""
    snapshots = Snapshots(tracker.saved, learners, parts)
    for point in snapshots.restore():
        tracker.step({name: value for name, value in point.items() if name != "step"})
    if tracker.curve and rank() == 0:
        log.warning("%s resumes after step %d of %d.", tracker.stage, len(tracker.curve), steps)
    saved_at = time.monotonic()

    def record(metrics: Mapping[str, float]) -> None:
        nonlocal saved_at
        tracker.step(metrics)
        every = tracker.settings.checkpoint_seconds
        every = every and max(every, snapshots.seconds / _WRITING_SHARE)
        is_due = snapshots.finish(wait=False) and time.monotonic() - saved_at >= every
        may_go_on = len(tracker.curve) == steps and tracker.stage in EXTENDABLE
        if may_go_on or all_gather(is_due)[0]:
            snapshots.save(tracker.curve)
            saved_at = time.monotonic()
        bar.set_postfix({shown: metrics.get(shown)}, refresh=False)
        bar.update()

    with progress(tracker.stage, steps, len(tracker.curve)) as bar:
        yield record
    snapshots.finish()
