# What write_samples.py has the release convert.
- apiVersion: released.test/v1
  kind: Widget
  metadata: {name: rules}
  spec:
    cron: "@daily"
    paused: true
    oldImage: old
    tier: gold
    pools: {a: {size: 1}, b.c: {size: 2}}
    route: {to: a, routes: [{to: b, routes: [{to: c}]}]}
    grace: 90s
    address: "*:5432"
    legacy: "é \"quoted\"\n日本"
- apiVersion: released.test/v1
  kind: Widget
  metadata: {name: lists, annotations: {mine: kept}}
  spec:
    image: new
    oldImage: old
    jobs: [{name: b, timeout: 90s}, {name: a, timeout: 1m0s, note: x}]
    mounts: [{path: /a, note: one}, {path: /b, note: two}]
    args: [{value: x, note: one}, {value: x, note: two}, {value: z, note: three}]
    hooks: [{name: z, note: last}, {name: a}]
    flags: [z, a]
    free: {number: 1.5, big: 9007199254740993, empty: {}, list: [1, null]}
- apiVersion: released.test/v2
  kind: Widget
  metadata: {name: newer}
  spec: {zone: UTC, state: Running, host: db, jobs: [{name: a, seconds: 90}]}
- apiVersion: released.test/v1
  kind: Gadget
  metadata: {name: functions}
  spec:
    size: Large
    tags: [b, a, b, c]
    ports: [{name: web, note: public}]
    timeout: 1500us
    address: "db:80"
    note: two steps
- apiVersion: released.test/v1
  kind: Plain
  metadata: {name: homeless}
  spec: {a: x, extra: kept}
