"""The Docker machine: a container for each machine, from one image that holds the snapshot."""
