"""The auth-provider `gcp`. kubectl dropped it in 1.26, but older kubeconfigs for GKE still name it."""

import time
from datetime import datetime
from math import inf

import msgspec

from crdbridge.cluster import exec_plugin
from crdbridge.cluster.credentials import Credential, NoCredential, bearer
from crdbridge.cluster.kubeconfig_fields import Exec


class _Token(msgspec.Struct):
    access_token: str
    token_expiry: datetime


class _Answer(msgspec.Struct):
    credential: _Token


def credential(config: dict[str, str]) -> Credential:
    try:
        expires = msgspec.convert(config["expiry"], datetime).timestamp() if config.get("expiry") else inf
        if config.get("access-token") and time.time() < expires:
            return Credential(bearer(config["access-token"]), expires=expires)
        if not (path := config.get("cmd-path", "").strip()):
            raise NoCredential("the auth-provider gcp has no valid token: use gke-gcloud-auth-plugin")
        command, *args = [path, *config["cmd-args"].split()] if "cmd-args" in config else path.split()
        output = exec_plugin.run(Exec(command, api_version="", args=args), {}, interactive=False)
        token = msgspec.json.decode(output, type=_Answer).credential
    except msgspec.DecodeError as error:
        raise NoCredential(f"the auth-provider gcp gave no token: {error}") from None
    return Credential(bearer(token.access_token), expires=token.token_expiry.timestamp())
