"""One installation's replicas behind a proxy, handled as a Deployment handles its pods."""

import json
import threading
from contextlib import ExitStack, suppress

import httpx

from tests.support.api import CRDS, HOOKS, connect
from tests.support.load import Load
from tests.support.proxy import Proxy
from tests.support.serving import Serve, unique, until

LEASE_SECONDS = 4


class Fleet:
    """Serves `widgets.<group>`. `history` is every state of that CRD, from a watch."""

    def __init__(self, plane, *flags):
        self._plane, self._flags = plane, flags
        self.name = unique()
        self.group = f"{self.name}.io"
        self.crd_name = f"widgets.{self.group}"
        self.replicas, self.history, self._started = [], [], []
        self._stopped = threading.Event()

    def __enter__(self):
        with ExitStack() as stack:
            self.api = stack.enter_context(connect(self._plane))
            self.proxy = stack.enter_context(Proxy())
            self.url = f"https://127.0.0.1:{self.proxy.port}/convert"
            recorder = threading.Thread(target=self._record, daemon=True)
            recorder.start()
            stack.callback(recorder.join)
            stack.callback(self._stopped.set)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, failure, *_):
        with self._stack:
            for replica in self._started:
                replica.kill()
            if failure:
                print(self.logs())
            # Deleting objects may need the webhook, which has gone.
            unhook = {"spec": {"conversion": {"strategy": "None", "webhook": None}}}
            headers = {"Content-Type": "application/merge-patch+json"}
            with suppress(httpx.TransportError):
                self.api.delete(f"{HOOKS}/crdbridge.default.{self.name}")
                self.api.patch(f"{CRDS}/{self.crd_name}", content=json.dumps(unhook), headers=headers)
                self.api.delete(f"{CRDS}/{self.crd_name}")

    def load(self):
        """Clients whose every round begins with new TLS handshakes."""
        return Load(self._plane, self.group, self.proxy.hang_up)

    def launch(self, *args, env=None, kubeconfig=None):
        """One more replica, which may never become ready. The arguments are its APP and flags."""
        flags = ["--url", self.url, "--name", self.name, "--kubeconfig", kubeconfig or self._plane.kubeconfig]
        flags += ["--drain", "2s", "--lease-duration", f"{LEASE_SECONDS}s", *self._flags]
        return self.join(Serve(*args, *flags, env=env))

    def join(self, replica):
        self.proxy.add(replica.port, replica.admin_port)
        self._started.append(replica)
        self.replicas.append(replica)
        return replica

    def start(self, count, *args, env=None):
        """That many more replicas at once, in service on return."""
        return [self.in_service(replica) for replica in [self.launch(*args, env=env) for _ in range(count)]]

    def in_service(self, replica):
        replica.wait_ready()
        until(lambda: self.proxy.routes_to(replica.port))
        return replica

    def roll(self, *args, env=None):
        """A rolling update with maxSurge 1 and maxUnavailable 0. It returns when the old ones have exited."""
        old = list(self.replicas)
        for replica in old:
            self.start(1, *args, env=env)
            replica.process.terminate()
        for replica in old:
            self._reap(replica)

    def stop(self, replica):
        replica.process.terminate()
        self._reap(replica)

    def crd(self):
        return self.api.get(f"{CRDS}/{self.crd_name}").raise_for_status().json()

    def events(self):
        query = {"fieldSelector": f"involvedObject.name={self.crd_name}"}
        return self.api.get("/api/v1/namespaces/default/events", params=query).json()["items"]

    def recorded(self):
        """The history, once it has caught up."""
        revision = int(self.crd()["metadata"]["resourceVersion"])
        until(lambda: self.history and int(self.history[-1]["metadata"]["resourceVersion"]) >= revision)
        return list(self.history)

    def logs(self):
        return "\n".join(f"--- port {replica.port}\n{replica.log()[-6000:]}" for replica in self._started)

    def _reap(self, replica):
        assert replica.process.wait(60) == 0, replica.log()
        self.replicas.remove(replica)
        self.proxy.remove(replica.port)

    def _record(self):
        revision = "0"
        while not self._stopped.wait(0.05):
            query = {"watch": "true", "fieldSelector": f"metadata.name={self.crd_name}", "timeoutSeconds": 1}
            with (
                suppress(httpx.HTTPError),
                self.api.stream("GET", CRDS, params=query | {"resourceVersion": revision}) as response,
            ):
                for event in map(json.loads, response.raise_for_status().iter_lines()):
                    if event["type"] == "ERROR":
                        # A restarted apiserver has no past, so go on from the present.
                        revision = "0"
                        break
                    revision = event["object"]["metadata"]["resourceVersion"]
                    if event["object"] not in self.history[-1:]:
                        self.history.append(event["object"])
