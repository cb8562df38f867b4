"""Changing a CRD: the goals, the plan that leads to each, and the actions that it takes."""
