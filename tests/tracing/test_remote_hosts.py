"""Which host an address stands for, and which hosts are no sign of outside state."""

import struct

import pytest

from auditor.machines.contract import Completed
from auditor.model.suite import MachineSpec, Shared
from auditor.order.outside import can_be_waived
from auditor.order.verdict import Reason
from auditor.presenting.outside import outside_state_in_words
from auditor.runners.outside import used_outside
from probes.tracing.host_names import HostNames
from probes.tracing.looks import Look, RemoteHost, Trace
from tests.machines.kinds import Driver, opened
from tests.tracing.driving import names_of, run_traced
from tests.tracing.ways import python


def record(name, record_type, data):
    return name + struct.pack("!HHIH", record_type, 1, 60, len(data)) + data


ANSWER = b"".join(
    [
        struct.pack("!6H", 7, 0x8180, 1, 3, 0, 0),
        b"\4PyPI\3org\0\0\1\0\1",
        record(b"\xc0\x0c", 5, b"\3cdn\7example\0"),
        record(b"\3cdn\7example\0", 1, bytes([192, 0, 2, 1])),
        record(b"\3cdn\xc0\x2a", 28, b"\x20\x01\x0d\xb8" + bytes(11) + b"\1"),
    ]
)


def test_an_address_behind_an_alias_has_the_name_that_was_asked_for():
    names = HostNames()
    names.learn(ANSWER)
    assert names.of("192.0.2.1") == names.of("2001:db8::1") == ("pypi.org",)
    assert names.of("192.0.2.2") == ()


def test_an_answer_that_is_cut_short_names_nothing_beyond_the_cut():
    names = HostNames()
    for size in range(len(ANSWER)):
        names.learn(ANSWER[:size])
    assert names.of("2001:db8::1") == ()


def used(remote, covers=()):
    shared = (Shared(name="db", covers=covers, folder="/"),)
    trace = Trace.of([Look(remote.as_look_name(), "connect", "agent")])
    done = Completed(0, False, b"", trace=trace)
    return used_outside(MachineSpec(network="open", shared=shared), done)


@pytest.mark.parametrize(
    ("port", "names", "signs"),
    [
        (443, (), ["192.0.2.1:443"]),
        (53, (), []),
        (443, ("pypi.org", "api.openai.com", "eu.archive.ubuntu.com"), []),
        (443, ("pypi.org", "store.example"), ["store.example:443"]),
        (443, ("pypi.org.example",), ["pypi.org.example:443"]),
        (443, ("bedrock-runtime.x.s3.amazonaws.com",), ["bedrock-runtime.x.s3.amazonaws.com:443"]),
    ],
)
def test_only_a_name_server_or_a_well_known_name_is_no_sign(port, names, signs):
    assert used(RemoteHost("192.0.2.1", port, names)) == signs


def test_a_block_may_cover_a_named_host_by_its_address():
    assert used(RemoteHost("192.0.2.1", 5432, ("db.example",)), ("192.0.2.1:*",)) == ["192.0.2.1:5432"]


def test_a_waiver_of_the_network_excuses_nothing_on_the_auditors_own_host():
    own = ["localhost:5432", "127.0.0.2:80", "::1:80", "unix:/run/db", "./cache:1", "untraced"]
    others = ["db.example:5432", "192.0.2.1:80", "2001:db8::1:443"]
    assert list(filter(can_be_waived, own + others)) == others


def test_the_advised_block_covers_every_name_however_many():
    hosts = [f"host-{number}.example:443" for number in range(9)]
    words = outside_state_in_words(Reason("outside_state", details=[*hosts, "./cache/a", "./cache/b", "./c"]))
    assert all(f'"{name}"' in words for name in [*hosts, "./cache/*", "./c"])


def test_watching_for_answers_takes_neither_a_datagram_nor_an_error_from_the_task():
    script = python("""import select
server, client = (socket.socket(type=socket.SOCK_DGRAM) for _ in range(2))
server.bind(("127.0.0.1", 5353))
client.connect(server.getsockname())
client.send(b"first")
print(server.recvfrom(9)[0].decode())
server.close()
client.send(b"second")
select.select([client], [], [])
try:
    client.recvmsg(9, 0, socket.MSG_DONTWAIT)
except OSError as error:
    print(type(error).__name__)
""")
    with opened("local", trace=True) as snapshot, Driver(snapshot) as driver:
        done = run_traced(driver, script)
    assert done.output.split() == [b"first", b"ConnectionRefusedError"]
    assert "udp:5353" in names_of(done)
