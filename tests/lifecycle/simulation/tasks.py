"""Work that runs only when the schedule says so. Each task is a thread, and one runs at a time."""

import threading

_current = threading.local()


class _Killed(BaseException):
    pass


class Task:
    def __init__(self, owner, work):
        self.owner, self.is_done, self.result = owner, False, None
        self._go, self._back = threading.Semaphore(0), threading.Semaphore(0)
        self._is_killed, self._error = False, None
        threading.Thread(target=self._run, args=[work], daemon=True).start()

    def advance(self):
        """Until its next pause."""
        self._go.release()
        self._back.acquire()
        error, self._error = self._error, None
        if error:
            raise error

    def kill(self):
        self._is_killed = True
        if not self.is_done:
            self.advance()

    def _run(self, work):
        _current.task = self
        try:
            self._wait_for_turn()
            self.result = work()
        except _Killed:
            pass
        except BaseException as error:
            self._error = error
        self.is_done = True
        self._back.release()

    def _wait_for_turn(self):
        self._go.acquire()
        if self._is_killed:
            raise _Killed


def pause():
    """Something else may happen first, a kill included."""
    _current.task._back.release()
    _current.task._wait_for_turn()
