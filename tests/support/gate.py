"""What the gate finds of two CRDs, with no cluster."""

from crdbridge.lifecycle.checking import Checked
from crdbridge.lifecycle.loop import take_turn
from crdbridge.safety.proposal import Evidence
from crdbridge.state.crd_state import State


def findings_between(old, new):
    return take_turn(State(new.name, old), Checked(new), 0, Evidence(shows_values=True)).findings
