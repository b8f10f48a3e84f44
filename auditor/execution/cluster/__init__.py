"""Run lanes on the nodes of a Ray cluster.

The audit (opening, dispatch, connection) starts a driver process (driver, snapshots, nodes), which is Ray's
client. On each node an actor (worker) holds the snapshots and runs the lanes.

The driver is a process of its own because Ray, when it loses the cluster, ends its client at once with exit
status 1. That status means "contaminated", and the audit must live on to write its report.
"""
