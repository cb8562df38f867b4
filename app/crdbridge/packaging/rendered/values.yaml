# `make manifests` renders the chart with these placeholders, which `crdbridge package` then replaces.
name: the-name
apps: [the-app]
image: {repository: the-image, tag: the-tag}
crds: {names: [the-plural.the.group]}
files: {the-file: text}
wait: {enabled: false}
