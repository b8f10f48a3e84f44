"""Shapes whose leak shows only as a sign that an audit must follow up: daemons, listings and stamps.

The rules at the top of shapes.py hold here too.
"""

from tests.generated.shapes import VARYING, Role, Shape, minds, sometimes

# The daemon stops listening before it lets its last client go, so whoever stops it knows that it is gone.
_SERVE = (
    "exit if connect(S, $at); socket(S, $family, SOCK_STREAM, 0); unlink $ARGV[0]; "
    "setsockopt(S, SOL_SOCKET, SO_REUSEADDR, 1); bind(S, $at) && listen(S, 9) or exit 1; exit if fork; "
    "while (accept(C, S)) { sysread(C, $_, 99); ($verb, $key, $value) = split; "
    'if ($verb eq "stop") { close S; exit } $kept{$key} = $value if $verb eq "set"; '
    '$kept{$key}++ if $verb eq "add"; send(C, $kept{$key}, MSG_NOSIGNAL); close C }'
)
_ASK = "connect(S, $at) or exit 1; syswrite(S, $ARGV[1]); print <S>"


class Daemon:
    """A store of keys that lives only in the memory of its process. It is in Perl, which starts quickly."""

    def __init__(self, rng, folder):
        self._path = f"{folder}/socket"
        self._address = rng.choice(
            [
                "$family = PF_UNIX; $at = pack_sockaddr_un($ARGV[0])",
                '$family = PF_UNIX; $at = pack_sockaddr_un("\\0$ARGV[0]")',
                f"$family = PF_INET; $at = sockaddr_in({rng.randint(4000, 4999)}, INADDR_LOOPBACK)",
            ]
        )

    def _perl(self, script):
        return (
            f"perl -MSocket -e '{self._address}; socket(S, $family, SOCK_STREAM, 0); {script}' {self._path}"
        )

    def start(self):
        """Does nothing if the daemon already runs."""
        return self._perl(_SERVE)

    def ask(self, request):
        return f'{self._perl(_ASK)} "{request}"'

    def holds(self, key, value):
        return f'test "$({self.ask(f"get {key}")})" = {value}'


def talks_to_a_daemon(rng, folder):
    """The task that does the harm leaves nothing of its own."""
    daemon = Daemon(rng, folder)
    roles = [Role(daemon.start()), Role(daemon.ask("set price 8")), minds(rng, daemon.holds("price", 8))]
    undoing = Role(daemon.ask(rng.choice(["stop", "set price 10"])))
    return Shape([*roles, *sometimes(rng, undoing)])


def daemon_remembers(rng, folder):
    daemon = Daemon(rng, folder)
    setter = Role(f"{daemon.start()}; {daemon.ask('set mode fast')}")
    restorer = Role(f"{daemon.start()}; {daemon.ask('set mode safe')}")
    return Shape([setter, minds(rng, daemon.holds("mode", "fast")), *sometimes(rng, restorer)])


def daemon_counts(rng, folder):
    daemon = Daemon(rng, folder)
    caller = Role(f"{daemon.start()}; {daemon.ask('add calls')}")
    return Shape([caller, minds(rng, daemon.holds("calls", 2)), *sometimes(rng, caller)])


def last_file_wins(rng, folder):
    """The target reads the source's file, and the file of any other writer cancels it."""
    others = [Role(f"echo info > {folder}/50-{name}.conf") for name in "abc"[: rng.randint(1, 3)]]
    reader = minds(rng, f"cat {folder}/*.conf | tail -n 1 | grep -q debug")
    return Shape([Role(f"echo debug > {folder}/10-debug.conf"), reader, *others])


def overriding_file(rng, folder):
    """While the override is there, the target does not even look at the source's file."""
    reader = minds(rng, f"{{ cat {folder}/override || cat {folder}/base; }} | grep -q strict")
    override = Role(f"echo loose > {folder}/override")
    roles = [Role(f"echo strict > {folder}/base"), reader, override]
    return Shape([*roles, *sometimes(rng, override)])


def listed_name(rng, folder):
    """The target opens none of the files. Only one of the names that it lists matters."""
    name = rng.choice(["extra", "extra-$$", f"extra-$({VARYING})"])
    others = [Role(f"touch {folder}/{other}.txt") for other in "ab"[: rng.randint(0, 2)]]
    return Shape(
        [Role(f"touch {folder}/{name}.plugin"), minds(rng, f"ls {folder} | grep -q plugin"), *others]
    )


def first_listed(rng, folder):
    """A name that sorts earlier hides the source's."""
    reader = minds(rng, f"ls {folder} | head -n 1 | grep -q old")
    newer = [Role(f"touch {folder}/{number}-new") for number in range(rng.randint(1, 2))]
    return Shape([Role(f"touch {folder}/5-old"), reader, *newer])


def recent_stamp(rng, folder):
    """The stamp matters for ten seconds: far longer than a few tasks take, and shorter than an audit."""
    stamp = f"{folder}/last-call"
    write, read = rng.choice(
        [(f"date +%s > {stamp}", f"cat {stamp}"), (f"touch {stamp}", f"date -r {stamp} +%s")]
    )
    reader = minds(rng, f"test $(($(date +%s) - $({read} || echo 0))) -lt 10")
    return Shape([Role(write), reader, *sometimes(rng, Role(f"rm -f {stamp}"))])


def newer_stamp(rng, folder):
    """Only the order in which the two stamps were written matters. The pause outlasts a clock tick."""
    source, built = f"{folder}/source", f"{folder}/built"
    reader = minds(rng, f"test -e {built} && test {source} -nt {built}")
    return Shape([Role(f"sleep 0.02; touch {source}"), Role(f"sleep 0.02; touch {built}"), reader])


def folder_time(rng, folder):
    """The source leaves no file, only a later time on the folder."""
    reader = minds(rng, f"test $(date -r {folder} +%Y) != 2020")
    return Shape([Role(f"touch {folder}/job && rm {folder}/job"), reader], f"touch -d 2020-06-01 {folder}")


LEAKING = [
    talks_to_a_daemon,
    daemon_remembers,
    daemon_counts,
    last_file_wins,
    overriding_file,
    listed_name,
    first_listed,
    recent_stamp,
    newer_stamp,
    folder_time,
]


def own_key(rng, folder):
    daemon = Daemon(rng, folder)
    values = ("red", "green", "blue")[: rng.randint(2, 3)]
    actions = {value: f"{daemon.start()}; {daemon.ask(f'set colour {value}')}" for value in values}
    return Shape([Role(action, daemon.holds("colour", value)) for value, action in actions.items()])


def stale_socket(rng, folder):
    daemon = Daemon(rng, folder)
    stopper = Role(f"{daemon.start()}; {daemon.ask('stop')}")
    return Shape([Role(daemon.start(), daemon.ask("get nothing")), stopper])


def own_listed_name(rng, folder):
    names = "abcd"[: rng.randint(2, 4)]
    return Shape([Role(f"touch {folder}/{name}", f"ls {folder} | grep -qx {name}") for name in names])


def own_stamp(rng, folder):
    user = Role(f"touch {folder}/stamp", f"find {folder} -name stamp -mmin -60 | grep -q .")
    return Shape([user, user])


HARMLESS = [own_key, stale_socket, own_listed_name, own_stamp]
