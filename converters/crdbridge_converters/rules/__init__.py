"""Rules: conversions that are written once and run both ways.

Each rule is one file, with a subclass of `base.Rule` and the function that users call. To add one, write that
file, export the function from `crdbridge.rules`, and run `crdbridge.loader.rules_schema`.

Rules share `base` (the contract), `declaration` (rules about one field), `scope` (running on every item),
`fields` (taking and putting values), `plain_move` (giving a field another path) and `shape` (checking paths
against a schema).
"""
