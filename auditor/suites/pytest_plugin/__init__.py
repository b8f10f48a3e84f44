"""This folder is put into machines, where the project's own pytest loads it. The auditor never imports it."""
