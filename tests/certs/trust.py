"""The invariant, checked over whole intervals of a world's history and with none of the rotator's code."""

import math

from cryptography import x509


def assert_always_trusted(world, but=()):
    """By every apiserver, for every CRD, except while it holds a bundle that someone else wiped."""
    spans = list(_serving(world))
    for name, history in world.history.items():
        for delay in () if name in but else world.weather.delays:
            for loaded, replaced, bundle in _loaded(history, delay, world.random):
                for start, end, ca in () if bundle in world.wiped else spans:
                    assert ca in bundle.certificates or max(start, loaded) >= min(end, replaced), (
                        f"untrusted by {name} at {max(start, loaded) - world.now:.3f} s"
                    )


def _serving(world):
    """When a handshake may rest on each CA."""
    roots = {_load(ca).subject.public_bytes(): ca for ca in world.authorities}
    handshake = world.policy.short_wait / 2
    for replica in world.replicas:
        stopped, spans = min(replica.stopped, world.now), []
        ends = [start for start, _ in replica.served[1:]] + [stopped]
        for (start, leaf), end in zip(replica.served, ends, strict=False):
            leaf = _load(leaf)
            root = roots[leaf.issuer.public_bytes()]
            for certificate in leaf, _load(root):
                assert certificate.not_valid_before_utc.timestamp() <= start - world.weather.skew, "too early"
                late = end + world.weather.skew - certificate.not_valid_after_utc.timestamp()
                assert late <= 0, f"expired for {late:.3f} s"
            if spans and spans[-1][2] == root.certificate:
                start = spans.pop()[0]
            spans.append((start, min(end + handshake, stopped), root.certificate))
        yield from spans


def _loaded(history, delay, random):
    """An apiserver takes each write in order, at once or as late as it may."""
    times = [-math.inf]
    for written, _ in history[1:]:
        times.append(max(times[-1], written + random.choice([0, delay, delay])))
    # A CRD is never seen without the bundle that it was created with.
    times[0] = history[0][0]
    return zip(times, [*times[1:], math.inf], [bundle for _, bundle in history], strict=True)


def _load(pair):
    return x509.load_pem_x509_certificate(pair.certificate)
