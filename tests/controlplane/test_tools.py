import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from crdbridge.controlplane import tools
from crdbridge_converters.errors import CrdbridgeError, InputError


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.delenv("KUBEBUILDER_ASSETS", raising=False)
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / name)


@pytest.mark.parametrize("version", ["latest", "1", "1.34.*", "../1.34"])
def test_malformed_version_is_refused(version):
    with pytest.raises(InputError, match="not a Kubernetes version"):
        tools.kubernetes(version)


@pytest.mark.slow
def test_version_without_a_build_explains_kubebuilder_assets():
    with pytest.raises(CrdbridgeError, match=r"1\.999.*KUBEBUILDER_ASSETS"):
        tools.kubernetes("1.999")


def test_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "rattler", None)
    with pytest.raises(CrdbridgeError, match=r"crdbridge\[dev\]"):
        tools.kubernetes()


def test_kubebuilder_assets_is_used_once_it_is_complete(tmp_path, monkeypatch):
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(tmp_path))
    (tmp_path / "etcd").touch(0o755)
    with pytest.raises(InputError, match="no executable kube-apiserver, kubectl"):
        tools.kubernetes()
    (tmp_path / "kube-apiserver").touch(0o755)
    (tmp_path / "kubectl").touch(0o755)
    assert tools.kubernetes() == tmp_path


def test_interrupted_fetch_is_redone_once_by_concurrent_users(monkeypatch):
    calls = []

    def fetch(specs, prefix, advice):
        calls.append(specs)
        (prefix / "bin").mkdir(parents=True)
        (prefix / "bin" / f"attempt{len(calls)}").touch()
        if len(calls) == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(tools, "_fetch", fetch)
    with pytest.raises(KeyboardInterrupt):
        tools.install("tool")
    with ThreadPoolExecutor(8) as pool:
        (folder,) = set(pool.map(tools.install, ["tool"] * 8))
    assert [path.name for path in folder.iterdir()] == ["attempt2"]
