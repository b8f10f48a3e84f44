"""The local machine: Linux namespaces over a copy-on-write view of the host."""
