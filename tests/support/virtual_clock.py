"""A clock that moves only when something sleeps."""


class VirtualClock:
    def __init__(self, epoch=1_800_000_000):
        self._epoch, self._elapsed = epoch, 0

    def time(self):
        return self._epoch + self._elapsed

    def monotonic(self):
        return self._elapsed

    def sleep(self, seconds):
        self._elapsed += seconds
