"""Stands in for the kubelet and the controllers: runs what Helm installed as local processes."""

import json
import os
import re
from base64 import b64decode
from contextlib import ExitStack

from crdbridge.controlplane.processes import answers
from tests.chart.helm import CHART, args_of, pod_of
from tests.support.proxy import Proxy
from tests.support.serving import Serve, cli, unique, until

_THEN = "2020-01-01T00:00:00Z"


def mount(config_map, folder):
    """In the kubelet's layout: each file is a link through `..data` into a dated folder."""
    files = {name: text.encode() for name, text in config_map.get("data", {}).items()}
    files |= {name: b64decode(text) for name, text in config_map.get("binaryData", {}).items()}
    dated = folder / "..2020_01_01"
    dated.mkdir(parents=True)
    (folder / "..data").symlink_to(dated.name)
    for name, content in files.items():
        (dated / name).write_bytes(content)
        (folder / name).symlink_to(f"..data/{name}")
    return folder


class Node:
    """One release, whose installation and namespace are both called `name`."""

    def __init__(self, plane, helm, folder):
        self._plane, self._helm, self._folder = plane, helm, folder
        self.name = unique()
        self.group = f"{self.name}.io"
        self.pods, self.started = [], []
        self._jobs = set()
        self.more_flags = []

    def __enter__(self):
        self._stack = ExitStack()
        self.proxy = self._stack.enter_context(Proxy())
        self.kubectl("create", "namespace", self.name)
        return self

    def __exit__(self, failure, *_):
        self._stack.close()
        if failure:
            print(*(pod.log()[-5000:] for pod in self.started), sep="\n---\n")

    def kubectl(self, *args, **options):
        return self._plane.kubectl("--namespace", self.name, *args, **options)

    def get(self, *what):
        return json.loads(self.kubectl("get", *what, "--ignore-not-found", "-o", "json") or "null")

    def helm(self, verb, *args, **options):
        flags = ["--namespace", self.name, "--kubeconfig", self._plane.kubeconfig]
        process = self._helm.start(verb, self.name, *args, *flags, **options)
        self._stack.callback(process.kill)
        return process

    def deploy(self, verb, *args, **values):
        """Runs Helm until it waits for its last hook. Gives the hook before that, if it fails."""
        if verb != "rollback":
            args = (CHART, *args)
            values["migrate"] = {"settle": "1s"} | values.get("migrate", {})
            local = {"name": self.name, "host": "127.0.0.1", "service": {"port": self.proxy.port}}
            values = local | {"image": {"repository": "crdbridge"}, "drainSeconds": 2} | values
        self._running = self.helm(verb, *args, values=values)
        if "--no-hooks" in args:
            assert self.helm_status() == 0
            return self.expose(self.name)
        if verb == "upgrade":
            self.await_job("check")
            if (checked := self.run_job()).returncode:
                return checked
        self.await_job("wait")
        return self.expose(self.name)

    def expose(self, service):
        """No kube-proxy runs, so the Service's name must lead to the proxy."""
        spec = {"type": "ExternalName", "externalName": "localhost", "clusterIP": "", "clusterIPs": None}
        self.kubectl("patch", "service", service, "--type=merge", "-p", json.dumps({"spec": spec}))

    def begin_uninstall(self):
        """Runs Helm until it waits for its hook."""
        self._running = self.helm("uninstall")
        self.await_job("detach")

    def report_ready(self):
        """As the controllers would, for Helm's --wait."""
        deployment = self.get("deployment", self.name)
        count, pod = deployment["spec"]["replicas"], deployment["spec"]["template"]
        counts = dict.fromkeys(("replicas", "readyReplicas", "availableReplicas"), count)
        owner = {"apiVersion": "apps/v1", "kind": "Deployment", "controller": True}
        owner |= {key: deployment["metadata"][key] for key in ("name", "uid")}
        metadata = {"name": self.name, "labels": pod["metadata"]["labels"], "ownerReferences": [owner]}
        spec = {"replicas": count, "selector": deployment["spec"]["selector"], "template": pod}
        replica_set = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": metadata, "spec": spec}
        self.kubectl("create", "-f", "-", input=json.dumps(replica_set))
        conditions = [
            {"type": "Available", "status": "True"},
            {"type": "Progressing", "status": "True", "reason": "NewReplicaSetAvailable"},
        ]
        rolled_out = {"updatedReplicas": count, "conditions": conditions}
        for kind, status in (("replicaset", counts), ("deployment", counts | rolled_out)):
            status = status | {"observedGeneration": self.get(kind, self.name)["metadata"]["generation"]}
            self.kubectl(
                "patch",
                kind,
                self.name,
                "--subresource=status",
                "--type=merge",
                "-p",
                json.dumps({"status": status}),
            )

    def stop_pods(self):
        for pod in self.pods:
            pod.process.terminate()
        for pod in self.pods:
            assert pod.process.wait(60) == 0
            self.proxy.remove(pod.port)
        self.pods = []

    def start_pod(self, deployment=None):
        args, env = self._container(deployment or self.get("deployment", self.name))
        assert args.pop(0) == "serve"
        args = [re.sub(r"^(--service=[^:]*).*", rf"\1:{self.proxy.port}", arg) for arg in args]
        args = [arg.replace("--host=0.0.0.0", "--host=127.0.0.1") for arg in args] + self.more_flags
        # Pods here share one address, so each gets free ports instead.
        pod = Serve(*(arg for arg in args if not arg.startswith(("--port=", "--admin-port="))), env=env)
        self._stack.callback(pod.kill)
        self.proxy.add(pod.port, pod.admin_port)
        self.started.append(pod)
        until(lambda: answers(f"http://127.0.0.1:{pod.admin_port}/healthz"), 60, pod.log)
        return pod

    def roll(self, name=None):
        """A rolling update with maxSurge 1 and maxUnavailable 0."""
        deployment = self.get("deployment", name or self.name)
        old, self.pods = self.pods, []
        for index in range(deployment["spec"]["replicas"]):
            pod = self.start_pod(deployment).wait_ready()
            until(lambda pod=pod: self.proxy.routes_to(pod.port))
            self.pods.append(pod)
            if old:
                old[index].process.terminate()
        for pod in old:
            assert pod.process.wait(60) == 0
            self.proxy.remove(pod.port)

    def run_hook(self):
        """Gives the Job's process, and Helm's exit status."""
        return self.run_job(), self.helm_status()

    def helm_status(self):
        print(*self._running.communicate(timeout=60))
        return self._running.returncode

    def run_job(self, job=None):
        """Runs its command, and records the outcome."""
        self._job = job or self._job
        args, env = self._container(self._job)
        done = cli(*args, env=env)
        if done.returncode:
            status, conditions = {"failed": 1}, ["FailureTarget", "Failed"]
        else:
            status, conditions = {"succeeded": 1, "completionTime": _THEN}, ["SuccessCriteriaMet", "Complete"]
        status |= {
            "startTime": _THEN,
            "conditions": [{"type": each, "status": "True"} for each in conditions],
        }
        patch = ["--subresource=status", "--type=merge", "-p", json.dumps({"status": status})]
        self.kubectl("patch", "job", self._job["metadata"]["name"], *patch)
        return done

    def await_job(self, hook):
        self._job = until(lambda: self._new_job(hook), 60)
        self._jobs.add(self._job["metadata"]["uid"])

    def _new_job(self, hook):
        assert self._running.poll() is None, self._running.communicate()
        job = self.get("job", f"{self.name}-{hook}")
        return job if job and job["metadata"]["uid"] not in self._jobs else None

    def _container(self, workload):
        """Its arguments, with its files mounted, and an environment with its account's token only."""
        pod, folder = pod_of(workload), self._folder / unique()
        (container,) = pod["containers"]
        assert container["command"] == ["crdbridge"]
        paths = {each["name"]: each["mountPath"] for each in container["volumeMounts"]}
        for volume in pod["volumes"]:
            if "secret" in volume:
                source = {"binaryData": self.get("secret", volume["secret"]["secretName"])["data"]}
            else:
                source = self.get("configmap", volume["configMap"]["name"])
            mount(source, folder / paths[volume["name"]].lstrip("/"))
        config = json.loads(self._plane.kubeconfig.read_text())
        token = self.kubectl("create", "token", pod["serviceAccountName"]).strip()
        config["users"][0]["user"] = {"token": token}
        (folder / "kubeconfig").write_text(json.dumps(config))
        own = {"metadata.namespace": self.name, "spec.serviceAccountName": pod["serviceAccountName"]}
        env = {
            each["name"]: each.get("value") or own[each["valueFrom"]["fieldRef"]["fieldPath"]]
            for each in container.get("env", ())
        }
        args = [re.sub(r"\$\((\w+)\)", lambda name: env[name[1]], arg) for arg in args_of(workload)]
        args = [re.sub(r"^([^/]*)(/(etc|tmp)/)", rf"\1{folder}\2", arg) for arg in args]
        return args, os.environ | env | {"KUBECONFIG": str(folder / "kubeconfig")}
