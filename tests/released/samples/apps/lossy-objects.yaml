# What the release could not carry, or was told not to.
- apiVersion: released.test/v2
  kind: Widget
  metadata: {name: incomplete}
  spec: {state: Running, zone: longer than its schema allows}
- apiVersion: released.test/v1
  kind: Widget
  metadata: {name: uncarried-field}
  spec: {cron: "@daily", scratch: lost}
- apiVersion: released.test/v1
  kind: Plain
  metadata: {name: uncarried-kind}
  spec: {a: x, extra: lost}
