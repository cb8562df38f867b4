"""`init --webhook`: the rules that a running webhook follows.

A leaf is a field, item or map value that has no declared fields of its own. `probing` changes one leaf at a
time and sees which leaves of the answer change. `links` pairs the leaves, `candidates` lists the rules that a
pair may follow, and `planning` picks and orders them. `step` tries the result on objects that it was not
fitted on, and `rules_text` writes it.
"""
