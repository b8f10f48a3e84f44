"""Run lanes on the nodes of a Ray cluster.

    audit  <-line->  gateway  <-Ray->  relay  <-line->  worker  ->  machines

Only the gateway and the relays use Ray, which ends its processes without warning and with exit status 1.
So the audit outlives a lost cluster and says so, and a worker outlives its relay and removes its machines.
"""
