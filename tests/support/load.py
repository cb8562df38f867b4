"""Clients that get, list, watch and apply Widgets all the while, and notice what fails or goes missing."""

import itertools
import json
import os
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx

from tests.support.api import apply, connect
from tests.support.schemas import widget
from tests.support.serving import until

_PAUSE = 0.2
_WATCH_SECONDS = 2
_LIMIT_SECONDS = 3600
_IS_OLD = os.environ.get("KUBERNETES") == "1.23"
"""That apiserver fails some applies on metadata that it has made null, whatever the webhook answers."""


class Load:
    """Works in rounds. In each, every client makes its calls, side by side with the others.

    `between_rounds` runs while no call is under way, which is when `Proxy.hang_up` is safe. A test holds
    `lock` to make a call of its own that needs the webhook.

    `counts` has `requests`, `throttled` (429 with Retry-After), `closed watches` and `events`.
    """

    def __init__(self, plane, group, between_rounds=lambda: None):
        self._api, self._group, self._between_rounds = connect(plane), group, between_rounds
        self._clients, self._serial, self._counting = [], itertools.count(), threading.Lock()
        self._stopped = threading.Event()
        self.lock = threading.RLock()
        self.rounds = 0
        self.counts = Counter()
        self.failures = []
        self.written = {}
        """By name, the version and the spec of each object's last apply that succeeded."""

    def __enter__(self):
        self._pool = ThreadPoolExecutor(32)
        self._running = self._pool.submit(self._run)
        return self

    def __exit__(self, *_):
        self._stopped.set()
        try:
            self._running.result()
        finally:
            self.remove(*{client.version for client in self._clients})
            self._pool.shutdown()
            self._api.close()

    def add(self, version, spec):
        """A client that applies `spec(n)` for n = 0, 1..., from when the apiserver first accepts that."""
        client = _Client(self, version, spec, f"{version}-{next(self._serial)}")
        until(client.accepted, 60, lambda: client.refusal)
        with self.lock:
            client.write(f"{client.name}-still", 0)
            client.write(client.name, 0)
            client.watching = self._pool.submit(client.watch)
            self._clients.append(client)

    def remove(self, *versions):
        """Stops those versions' clients. The others go on touching their objects."""
        with self.lock:
            leaving = [client for client in self._clients if client.version in versions]
            self._clients = [client for client in self._clients if client not in leaving]
        for client in leaving:
            client.stopped.set()
        for client in leaving:
            client.watching.result()

    def run_for(self, rounds):
        goal = self.rounds + rounds
        until(lambda: self.rounds >= goal or self._running.done(), 120)
        assert self.rounds >= goal, self._running.exception()

    def check(self, except_at=()):
        """No call has failed, and each object reads back as it was written, at the version that wrote it."""
        with self.lock:
            for name, (version, _) in self.written.items():
                if version not in except_at:
                    until(lambda name=name: self.compare(name) or self.failures)
        assert not self.failures, f"{len(self.failures)} failed:\n" + "\n".join(self.failures[:10])
        assert self.written and self.counts["events"], "the clients did nothing"

    def compare(self, name):
        version, spec = self.written[name]
        found = self.call(self._api.get, self.path(version, name))
        if found and found.get("spec") != spec:
            self.fail(f"lost: {name} was written as {spec} and reads {found.get('spec')}")
        return found

    def path(self, version, name=""):
        return f"/apis/{self._group}/{version}/namespaces/default/widgets/{name}".rstrip("/")

    def apply(self, version, name, spec, manager, labels=None, **query):
        obj = widget(version, spec, self._group, name=name)
        if labels:
            obj["metadata"]["labels"] = labels
        if spec is None:
            del obj["spec"]
        return apply(self._api, self.path(version, name), obj, manager, **query)

    def call(self, send, *args, **options):
        """The reply's body, if the call succeeded."""
        try:
            response = send(*args, **options)
        except httpx.TransportError as error:
            return self.fail(f"{args}: {error!r}")
        return response.json() if self.succeeded(response) else None

    def succeeded(self, response):
        self.count("requests")
        if response.status_code == 429 and "Retry-After" in response.headers:
            self.count("throttled")
        elif response.is_error and _IS_OLD and b"in input object" in response.read():
            self.count("failed in the apiserver")
        elif not response.is_success:
            request = response.request
            self.fail(f"{request.method} {request.url}: {response.status_code} {response.read().decode()}")
        return response.is_success

    def count(self, what):
        with self._counting:
            self.counts[what] += 1

    def fail(self, message):
        self.failures.append(f"{time.strftime('%T')} {message}")

    def _run(self):
        deadline = time.monotonic() + _LIMIT_SECONDS
        while not self._stopped.wait(_PAUSE):
            assert time.monotonic() < deadline, "the load was left running"
            with self.lock:
                list(self._pool.map(_Client.round, self._clients))
                self._between_rounds()
                self.rounds += 1


class _Client:
    """Owns two objects: one that it keeps changing, and one that it writes once."""

    def __init__(self, load, version, spec, name):
        self._load, self.version, self._spec, self.name = load, version, spec, name
        self._turn = 0
        self.stopped = threading.Event()

    def accepted(self):
        with self._load.lock:
            response = self._load.apply(self.version, self.name, self._spec(0), self.name, dryRun="All")
        self.refusal = response.text
        return response.is_success

    def write(self, name, number):
        spec = self._spec(number)
        if self._load.call(self._load.apply, self.version, name, spec, self.name):
            self._load.written[name] = (self.version, spec)

    def round(self):
        load = self._load
        self._turn += 1
        if self.name in load.written:
            load.compare(self.name)
        self.write(self.name, self._turn)
        load.call(load._api.get, load.path(self.version))
        # A label takes anyone's object through this version and back, which is where fields get lost.
        if names := sorted(load.written):
            labels = {f"seen-by-{self.name}": str(self._turn)}
            load.call(
                load.apply, self.version, names[self._turn % len(names)], None, f"{self.name}-l", labels
            )

    def watch(self):
        while not self.stopped.is_set():
            started = time.monotonic()
            try:
                opened = self._watch_once()
            except httpx.TransportError as error:
                opened = self._load.fail(f"watch at {self.version}: {error!r}")
            if time.monotonic() - started < _WATCH_SECONDS:
                if opened:
                    self._load.count("closed watches")
                self.stopped.wait(0.25)

    def _watch_once(self):
        load, query = self._load, {"watch": "true", "resourceVersion": "0", "timeoutSeconds": _WATCH_SECONDS}
        with load._api.stream("GET", load.path(self.version), params=query) as response:
            if not load.succeeded(response):
                return False
            for event in map(json.loads, response.iter_lines()):
                if event["type"] != "ERROR":
                    load.count("events")
                elif event["object"]["code"] == 429:
                    load.count("throttled")
                elif event["object"]["code"] != 410:
                    load.fail(f"watch at {self.version}: {event['object']}")
        return True
