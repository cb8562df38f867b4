"""Whether a change is safe. `assess.assess` is the only way in that gives a verdict."""
