"""Tokens that are kept in a file."""

import json

import pytest

from crdbridge.cluster.api_errors import ClusterError
from crdbridge.cluster.client import Cluster

NAMESPACE = "/api/v1/namespaces/default"


@pytest.fixture
def token(control_plane, tmp_path):
    """The valid token. The kubeconfig in `tmp_path` looks for it in the file `token`."""
    config = json.loads(control_plane.kubeconfig.read_text())
    user = config["users"][0]["user"]
    user["tokenFile"], valid = str(tmp_path / "token"), user.pop("token")
    (tmp_path / "kubeconfig").write_text(json.dumps(config))
    return valid


def test_refused_token_is_read_again_and_may_end_its_line(tmp_path, token):
    (tmp_path / "token").write_text("revoked")
    cluster = Cluster(str(tmp_path / "kubeconfig"))
    with pytest.raises(ClusterError, match="refused the credentials"):
        cluster.get(NAMESPACE)
    (tmp_path / "token").write_text(f"{token}\n")
    assert cluster.get(NAMESPACE)["kind"] == "Namespace"


def test_token_of_two_lines_is_refused_without_being_shown_until_it_is_mended(tmp_path, token):
    (tmp_path / "token").write_text(f"# a comment\n{token}")
    cluster = Cluster(str(tmp_path / "kubeconfig"))
    with pytest.raises(ClusterError, match="refused the credentials") as caught:
        cluster.get(NAMESPACE)
    assert token not in str(caught.value)
    (tmp_path / "token").write_text(token)
    assert cluster.get(NAMESPACE)["kind"] == "Namespace"
