import pytest


@pytest.fixture(autouse=True)
def no_wait_for_the_next_second(request, monkeypatch):
    """`verify` waits for it to catch a converter that reads the clock. Slow tests still do."""
    if not request.node.get_closest_marker("slow"):
        monkeypatch.setattr("crdbridge.verify.verification.sleep", lambda seconds: None)
