"""The work queue, with real threads."""

import threading
from queue import SimpleQueue

from crdbridge.threads import WorkQueue

PATIENCE = 30
NEVER = 3600


class Work:
    """Each turn says that it has begun, and ends with what the test gives it."""

    def __init__(self, threads):
        self._begun = SimpleQueue()
        self.queue = WorkQueue("test", self._turn, threads)

    def _turn(self, name):
        ending = SimpleQueue()
        self._begun.put((name, ending.put))
        result = ending.get()
        if isinstance(result, Exception):
            raise result
        return result

    def expect(self, expected):
        """Returns the function that ends the turn."""
        name, end = self._begun.get(timeout=PATIENCE)
        assert name == expected
        return end


def started(threads, *names):
    work = Work(threads)
    for name in names:
        work.queue.add(name)
    work.queue.start()
    return work


def test_names_take_turns_in_order_and_wait_in_the_queue_only_once():
    work = started(1, "a", "b", "a", "a", "c")
    for name in "abc":
        work.expect(name)(None)
    work.queue.add("last")
    work.expect("last")(None)


def test_a_name_added_during_its_turn_gets_another_only_afterwards():
    work = started(2, "a")
    end = work.expect("a")
    work.queue.add("a")
    work.queue.add("b")
    work.expect("b")(None)
    end(None)
    work.expect("a")(None)


def test_a_turn_can_ask_for_another():
    work = started(1, "a")
    work.expect("a")(0.01)
    work.expect("a")(None)


def test_a_resting_name_holds_no_other_up_and_adding_it_ends_its_rest():
    work = started(1, "a")
    work.expect("a")(NEVER)
    work.queue.add("b")
    work.expect("b")(None)
    work.queue.add("a")
    work.expect("a")(None)


def test_a_crash_is_logged_and_costs_neither_the_thread_nor_the_name(monkeypatch):
    logged = []
    monkeypatch.setattr("crdbridge.logs.crash", logged.append)
    work = started(1, "a")
    work.expect("a")(ValueError())
    work.queue.add("a")
    work.expect("a")(None)
    assert logged == ["cannot test a"]


def test_every_thread_works_at_once_and_no_more_are_made():
    together, done = threading.Barrier(3, timeout=PATIENCE), SimpleQueue()

    def turn(name):
        together.wait()
        done.put(threading.current_thread())

    queue = WorkQueue("test", turn, 3)
    queue.start()
    for number in range(60):
        queue.add(str(number))
    assert len({done.get(timeout=PATIENCE) for _ in range(60)}) == 3
