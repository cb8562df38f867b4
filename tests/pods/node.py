"""A Kubernetes cluster of one real node: a control plane, containerd, a kubelet and kube-proxy."""

import json
import os
import time

from crdbridge.controlplane import tools
from crdbridge.controlplane.access_keys import Credentials
from crdbridge.controlplane.processes import answers
from crdbridge_certs.issuing import new_authority, new_leaf
from tests.pods.images import SANDBOX
from tests.pods.namespaces import ADDRESS
from tests.pods.programs import PATIENCE, run

_APISERVER = f"https://{ADDRESS}:6443"
_ETCD = "http://127.0.0.1:2379"
_SERVICES, _APISERVER_SERVICE = "10.251.0.0/24", "10.251.0.1"
_POD_NETWORK = {
    "cniVersion": "1.0.0",
    "name": "pods",
    "type": "bridge",
    "isDefaultGateway": True,
    "ipam": {"type": "host-local", "subnet": "10.252.0.0/24"},
}


class Node:
    def __init__(self, namespaces, folder):
        self.namespaces, self.folder = namespaces, folder
        self.kubeconfig = folder / "kubeconfig"
        self._bin = tools.kubernetes()
        path = [self._bin, tools.install("kubernetes-helm=4"), os.environ["PATH"]]
        env = f"PATH={os.pathsep.join(map(str, path))}", f"HOME={folder}", f"KUBECONFIG={self.kubeconfig}"
        self.as_user = ["env", "--ignore-environment", *env, "nsenter", f"--net={namespaces.network_file}"]
        """Put before a command, this gives it the cluster, and none of the user's own settings."""

    def start(self, images):
        with self.namespaces.network():
            self._start_control_plane()
        self._start_containerd()
        run(*self.importer, images.save(SANDBOX))
        self._start_kubelet()
        self.until(lambda: self.get("nodes")["items"] and self.get("serviceaccounts")["items"])
        self.kubectl("wait", "node/node", "--for=condition=Ready", f"--timeout={PATIENCE}s")

    @property
    def importer(self):
        """The command that gives the node an image from a file, in place of a pull."""
        return [*self._ctr, "images", "import"]

    def kill_container(self, pod):
        """With SIGKILL, as the kernel does when memory runs out."""
        container = pod["status"]["containerStatuses"][0]["containerID"].removeprefix("containerd://")
        run(*self._ctr, "tasks", "kill", "--signal=SIGKILL", container)

    def run(self, *command, **options):
        return run(*self.as_user, *command, **options)

    def kubectl(self, *args, **options):
        return self.run("kubectl", *args, **options)

    def get(self, *args):
        return json.loads(self.kubectl("get", *args, "--output=json"))

    def etcdctl(self, *args):
        return self.run("etcdctl", f"--endpoints={_ETCD}", *args)

    def until(self, condition):
        """The condition's first true value. It is tried once a second, since most start a kubectl."""
        deadline = time.monotonic() + PATIENCE / 2
        while not (value := condition()):
            self.namespaces.check_running()
            assert time.monotonic() < deadline, f"still false. The logs are in {self.folder}"
            time.sleep(1)
        return value

    @property
    def _ctr(self):
        return [*self.namespaces.enter, "ctr", "--namespace=k8s.io", "--connect-timeout=2m"]

    def _write(self, name, text):
        file = self.folder / name
        file.parent.mkdir(exist_ok=True)
        file.write_text(text)
        return file

    def _start_control_plane(self):
        # The usual certificate names only loopback, and pods reach the apiserver by its Service.
        authority = new_authority("node", time.time(), 86400)
        leaf = new_leaf(authority, [ADDRESS, _APISERVER_SERVICE], time.time(), 86400)
        credentials = Credentials(self.folder)
        credentials.ca = authority.certificate.decode()
        credentials.write_kubeconfig(self.kubeconfig, _APISERVER)
        self._write("tls-cert-file", leaf.certificate.decode())
        self._write("tls-private-key-file", leaf.key.decode())

        self.namespaces.start(self._bin / "etcd", "--data-dir=/var/lib/etcd", "--unsafe-no-fsync")
        self.namespaces.start(
            self._bin / "kube-apiserver",
            *credentials.flags,
            f"--etcd-servers={_ETCD}",
            f"--advertise-address={ADDRESS}",
            f"--service-cluster-ip-range={_SERVICES}",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            # There is no DNS to find the node by its name.
            "--kubelet-preferred-address-types=InternalIP",
        )
        self.until(lambda: answers(f"{_APISERVER}/readyz", credentials.token, credentials.ca))
        alone = f"--kubeconfig={self.kubeconfig}", "--leader-elect=false"
        self.namespaces.start(self._bin / "kube-scheduler", *alone)
        ca = self._write("ca.crt", credentials.ca)
        self.namespaces.start(self._bin / "kube-controller-manager", *alone, f"--root-ca-file={ca}")

    def _start_containerd(self):
        network = self._write("cni/pods.conf", json.dumps(_POD_NETWORK))
        config = f"""
            version = 2
            # It would make /opt/containerd on the machine.
            disabled_plugins = ["io.containerd.internal.v1.opt"]
            [plugins."io.containerd.grpc.v1.cri"]
            cni = {{bin_dir = "/usr/lib/cni", conf_dir = "{network.parent}"}}
            sandbox_image = "{SANDBOX}"
            # Root in a container or a small virtual machine may lack the rights for these two.
            disable_apparmor = true
            restrict_oom_score_adj = true
        """
        self.namespaces.start("containerd", f"--config={self._write('containerd.toml', config)}")
        self.until((self.folder / "run/containerd/containerd.sock").exists)

    def _start_kubelet(self):
        config = {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            # It leaves the machine's cgroups, swap, disk and resolver alone.
            "cgroupsPerQOS": False,
            "enforceNodeAllocatable": [],
            "oomScoreAdj": 0,
            "failSwapOn": False,
            "evictionHard": {"memory.available": "0%"},
            "imageGCHighThresholdPercent": 100,
            "resolvConf": "",
            "volumePluginDir": "/var/lib/kubelet/volume-plugins",
            # For `kubectl logs`. Nothing outside the namespaces can connect.
            "authentication": {"anonymous": {"enabled": True}},
            "authorization": {"mode": "AlwaysAllow"},
        }
        kubeconfig = f"--kubeconfig={self.kubeconfig}"
        file = self._write("kubelet.json", json.dumps(config))
        self.namespaces.start(self._bin / "kubelet", kubeconfig, f"--config={file}", f"--node-ip={ADDRESS}")
        self.namespaces.start(
            self._bin / "kube-proxy",
            kubeconfig,
            "--proxy-mode=nftables",
            "--oom-score-adj=0",
            # Any other value sets a limit for the whole kernel.
            "--conntrack-max-per-core=0",
        )
