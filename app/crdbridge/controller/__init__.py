"""What `serve` runs. Read it in this order:

process         a replica's life: listen, join the cluster, drain, stop
membership      joining the cluster, and the round that keeps the certificate trusted and decides readiness
turns           the loop of `lifecycle.loop`, run for ever, with holds and pauses
reconcilers     the four goals that it is run for
registration    keeping the admission hook registered

They share `settings`, `context`, `leases` and `certificates`.
"""
