# Any image with Python 3.11 or later as `python3`, and its venv module.
ARG BASE=python:3.13-slim

FROM ${BASE} AS build
RUN python3 -m venv /opt/crdbridge
ENV PATH=/opt/crdbridge/bin:$PATH PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
COPY . /src
# As constraints, the pins give the tested versions without the development tools.
# Bytecode stays, since a pod would compile every module at each start.
RUN pip install --constraint /src/requirements.txt /src \
 && pip uninstall --yes setuptools \
 && find /opt/crdbridge/lib -type d -name tests -prune -exec rm -r {} + \
 && find /opt/crdbridge/lib -type f \( -name '*.c' -o -name '*.cpp' -o -name '*.h' -o -name '*.pyx' \
      -o -name '*.pxd' -o -name '*.pxi' -o -name '*.pyi' \) -delete
RUN pip uninstall --yes pip

FROM ${BASE}
COPY --from=build /opt/crdbridge /opt/crdbridge
ENV PATH=/opt/crdbridge/bin:$PATH PYTHONDONTWRITEBYTECODE=1 PYTHONUNBUFFERED=1
# In an image built on this one, the base's pip installs beside crdbridge.
ENV PIP_PYTHON=/opt/crdbridge/bin/python
WORKDIR /app
# A number, since the kubelet cannot check runAsNonRoot against a name.
USER 65532:65532
ENTRYPOINT ["crdbridge"]
