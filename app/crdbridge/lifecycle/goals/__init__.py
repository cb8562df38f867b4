"""One file a goal. Each is pure: from a state, it gives the next step."""
