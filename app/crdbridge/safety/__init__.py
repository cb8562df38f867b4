"""Whether a change is safe. `checks` says which checks each kind of change gets."""
