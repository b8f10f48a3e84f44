"""This folder is put into machines, where it runs inside the project's own Python: as plug-ins of pytest, and
around a harness that is a class. The auditor never imports it. It needs only Python 3.7 and pytest 5.
"""
