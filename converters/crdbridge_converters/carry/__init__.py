"""Carry: what a step would lose is kept in annotations, and restored on the way back.

`conversion` runs the steps. On the way out, `losses` turns what a round trip changes into entries, naming
list items by `items`. On the way back, `placing` finds where each entry belongs, and `restoring` keeps those
that undo no edit. Where a list has no key, `edited_list` finds its items again, by `matching` them with their
outline. `entry`, `compact`, `outlines` and `annotations` are what is stored.
"""
