"""Writing several objects at once, since one write is mostly waiting for the apiserver."""

from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait

from crdbridge.lifecycle.rewriting.one_object import Rewriter, Rewritten, WebhookFailed
from crdbridge_converters.values import Object

AT_ONCE = 8
"""Also the most objects whose managedFields a failing webhook can erase before the work stops."""

Write = tuple[Object, Future[Rewritten]]


def several_at_once(rewriter: Rewriter, objects: Iterable[Object]) -> Generator[Write, None, None]:
    """Each object with its finished write, in order. The first goes alone, in case every write fails.

    However it ends, it waits for the writes under way, and raises WebhookFailed with all that they report.
    """
    under_way: deque[Write] = deque()
    with ThreadPoolExecutor(AT_ONCE, thread_name_prefix="rewrite") as pool:
        try:
            for index, obj in enumerate(objects):
                under_way.append((obj, pool.submit(rewriter.rewrite, obj)))
                while under_way and (index == 0 or len(under_way) == AT_ONCE or under_way[0][1].done()):
                    yield from _oldest(under_way)
            while under_way:
                yield from _oldest(under_way)
        finally:
            errors = [write.exception() for _, write in under_way]
            if failures := [str(error) for error in errors if isinstance(error, WebhookFailed)]:
                raise WebhookFailed("; ".join(failures))


def _oldest(under_way: deque[Write]) -> Generator[Write, None, None]:
    """It stays in the queue while it is handled, so that its failure is reported with the others."""
    wait([under_way[0][1]])
    yield under_way[0]
    under_way.popleft()
