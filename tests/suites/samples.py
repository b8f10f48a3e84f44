"""The smallest suite file, and one with every kind of key."""

TASK = '[[task]]\nid = "a"\ntest = "true"\n'
EVERY_KEY = '''\
name = "café"
protocol = "fresh"

[machine]
dockerfile = "image/Dockerfile"
workdir = "/srv//job/"
copy = "files"
setup = "make"
reset = "make clean"
env = { MODE = "ci", LEVEL = 3, FAST = true }
cpus = 1.5
memory = "4G"
memory_guaranteed = "512 MiB"
processes = 200
disk = "1.5g"
network = { allow = ["*.example.com", "10.0.0.0/8"] }
mounts = [{ target = "/cache", source = "files" }, { target = "/data" }]

[[task]]
id = 7
prompt = "Écris."
setup = "touch a"
solution = """
one
two
"""
test = "test -e a"
timeout = 30
waive = { empty = "checks the image" }

[[task]]
id = "broken"
test = "false"
exclude = "needs a licence"
'''
