"""Rules: conversions that are written once and run both ways.

A rule is a subclass of `base.Rule`, beside the function that users call. One with two ends is a `Move`, and
needs little more than a `mapper`. To add one, write those two, export the function from `crdbridge.rules`,
and run `crdbridge.loader.rules_schema`.

Rules share `base` (the contract), `arguments` (reading what users write), `scope` (running on every item),
`fields` (taking and putting values), `expression` (CEL) and `shape` (checking paths against a schema).
"""
