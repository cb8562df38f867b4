"""The guides that write and deploy rules, as typed, with buildah for Docker and the node for kind."""

import os
import shlex
import shutil

from tests.docs.test_manual import commands_in
from tests.pods.programs import ROOT, run

REPOSITORY, TAG = "localhost/backups", "1.0.0"
"""The image that the tutorial builds. It holds no converters, so it serves any APP."""
IMAGE = f"{REPOSITORY}:{TAG}"


def follow_tutorial(folder, installed, images, node):
    """What it prints. The shell that `crdbridge dev` opens does not inherit the functions."""
    shutil.copytree(ROOT / "examples/backup", folder / "examples/backup")
    functions = f"""
        docker() {{ test "$1" = build; shift; {_words(images.builder)} "$@"; }}
        kind() {{
            if [ "$1" = load ]; then
                {_words(images.buildah)} push "$3" "docker-archive:image.tar:$3"
                {_words(node.importer)} "$PWD/image.tar"
            fi
        }}
        helm() {{ {_words(node.as_user)} helm "$@"; }}
        kubectl() {{ {_words(node.as_user)} kubectl "$@"; }}
    """
    env = os.environ | {"PATH": f"{installed}{os.pathsep}{os.environ['PATH']}", "SHELLOPTS": "errexit"}
    script = functions + commands_in("docs/tutorial.md") + commands_in("docs/packaging.md")
    return run("bash", input=script, cwd=folder, env=env)


def _words(command):
    return shlex.join(map(str, command))
