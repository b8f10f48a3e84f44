"""Secrets on command lines and inside passed-in values are masked, and ordinary words are not."""

import html
import json
import os
import random
import reprlib
import string
from urllib.parse import quote, quote_plus

import pytest

import auditor
from auditor.presenting.boundary import Boundary
from auditor.presenting.task_names import masked_names, task_named
from auditor.record.masking import Masker
from reports.document import Report, Resource
from tests.certify.suites import SOUND, toml, write


@pytest.mark.parametrize(
    "command",
    [
        "mysql -uroot -p{} shop",
        "/usr/bin/mariadb-dump -h db -p{} shop",
        "sh -c sleep 1; mysql -p{} shop && mkdir -p out",
        "sshpass -p {} ssh -p 2222 host",
        "sshpass -v -p{} ssh -p2222 host",
        "timeout 60 redis-cli -p 6379 -a {} monitor",
        "curl -u admin:{} http://localhost:8080/",
        "curl -fsSu admin:{} http://localhost/",
        "curl -uadmin:{} http://localhost/",
        "curl --proxy-user admin:{} http://localhost/",
        "mongosh -u admin -p {} shop",
        "sqlcmd -S db -U sa -P {}",
        "ldapsearch -D cn=admin -w {}",
        "docker login -u me -p {} localhost:5000",
        "smbclient //host/share -U me%{}",
        "7z a -p{} out.7z",
        "keytool -list -storepass {}",
        "server --password={} --port 80",
        "gpg --passphrase {} -d file",
        "worker redis://:{}@localhost/0",
    ],
)
@pytest.mark.parametrize("secret", ["otter", "a;b&c@d", "123456"])
def test_a_secret_is_masked_and_the_rest_of_its_command_stays(command, secret):
    assert Masker().name("process", command.format(secret)) == command.format("***")


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        ("./backup.sh -pSECRET now", "./backup.sh -p*** now"),
        ("python3 db.py -phunter2", "python3 db.py -p***"),
        ("mysql -p'two words' shop", "mysql -p*** shop"),
        ("curl -H Authorization: token otter localhost", "curl -H Authorization: token *** localhost"),
    ],
)
def test_other_spellings(command, shown):
    assert Masker().name("process", command) == shown


@pytest.mark.parametrize(
    "command",
    [
        "mkdir -p /tmp/a",
        "mysql -p shop -P3306",
        "mysqld --port 3306",
        "ssh -p 2222 host",
        "sshpass -f file ssh -p 2222 host",
        "redis-server -p 6379",
        "docker run --name mysql -p3306:3306 -u 1000:1000 image",
        "docker run -p127.0.0.1:80:80/tcp image",
        "find . -path ./a -prune -o -print0 -printf %p",
        "gcc -pthread -pedantic-errors a.c",
        "pytest -pno:cacheprovider",
        "server -port=8080 -p/var/run/Server1.pid",
        "curl -o out http://localhost:8080/a; sort -u a:b",
        "redis-cli ping | tee -a log",
        "python3 -u -m http.server 8000",
    ],
)
def test_an_ordinary_command_is_left_alone(command):
    assert Masker().name("process", command) == command


def masker_of(folder, value):
    return Masker.for_suite(auditor.load_suite(write(folder, {"audit.toml": toml(env={"DB": value})})))


@pytest.mark.parametrize("how", ["passed in", "written", "default"])
@pytest.mark.parametrize(
    ("value", "parts"),
    [
        ("postgres://admin:plum%40orchard@localhost:5432/orders", ["plum%40orchard", "plum@orchard"]),
        ("postgres://admin:plum@or/chard@localhost/orders", ["plum@or/chard", "plum%40or%2Fchard"]),
        ("redis://:plumorchard@localhost", ["plumorchard"]),
        ("https://plum-orchard-lantern@localhost/orders", ["plum-orchard-lantern"]),
        ("jdbc:postgresql://localhost/orders?user=admin&password=plum+orchard&ssl=true", ["plum orchard"]),
        ("host=localhost user=admin password='plum orchard' dbname=orders", ["plum orchard"]),
        ("Server=localhost;Uid=admin;Pwd=plum orchard;Database=orders", ["plum orchard"]),
        ("admin:plumorchard@tcp(localhost:3306)/orders", ["plumorchard"]),
    ],
)
def test_the_secret_parts_of_a_value_are_masked_alone(tmp_path, monkeypatch, value, parts, how):
    monkeypatch.setenv("GIVEN", value)
    masker = masker_of(tmp_path, {"passed in": "${GIVEN}", "written": value}.get(how, f"${{UNSET:-{value}}}"))
    for part in parts:
        assert masker.name("file", f"/tmp/{part}.txt") == "/tmp/***.txt"
    ordinary = "postgres -h localhost -U admin orders 5432"
    assert masker.name("process", ordinary) == ordinary


@pytest.mark.parametrize("value", ["localhost:54321", "/usr/bin:/usr/local/bin", "python:3.12-slim"])
def test_a_written_value_that_holds_no_secret_hides_nothing(tmp_path, value):
    assert masker_of(tmp_path, value).text(value) == value


def test_no_eight_characters_of_a_secret_survive_in_any_spelling(monkeypatch):
    randomness = random.Random(0)
    ways = [str, quote, quote_plus, html.escape, json.dumps, repr, ascii]
    for _ in range(200):
        # Every other character is a digit, so that no part of it reads as an ordinary word.
        others = randomness.choices(
            f"{string.ascii_letters}{string.punctuation} é", k=randomness.randint(8, 30)
        )
        secret = "".join(f"{randomness.randrange(10)}{other}" for other in others)
        monkeypatch.setenv("SERVICE_KEY", secret)
        masker = Masker.for_results([])
        assert set(masker.published(reprlib.repr(secret))) <= set("*.'\"")
        for way in ways:
            spelling = way(secret).strip("'\"")
            start = randomness.randrange(len(spelling) - 9)
            for part in (spelling, spelling[start:], spelling[: start + 9], spelling[start : start + 9]):
                before = "x" * randomness.randrange(4)
                shown = masker.published(f"{before}\n{part}\nand on")
                assert shown.startswith(f"{before}\n") and shown.endswith("\nand on")
                assert not any(part[place : place + 8] in shown for place in range(len(part) - 7)), part


def test_a_field_that_is_added_later_is_masked(monkeypatch):
    class Later(Report):
        remark: str
        by_name: dict[str, list[tuple[int, Resource | str]]] | None = None

    monkeypatch.setenv("SERVICE_KEY", secret := "7c1e-lantern-90f2")
    rows = [(1, secret), (2, Resource(kind="file", name=f"/tmp/{secret}"))]
    report = Later(name="suite", remark=f"It said {secret}.", by_name={secret: rows})
    masked = Boundary(Masker.for_results([]), []).document(report)
    assert masked.remark == "It said ***."
    assert masked.by_name == {"***": [(1, "***"), (2, Resource(kind="file", name="/tmp/***"))]}


def test_many_ids_that_are_masked_alike_stay_distinct_and_can_be_looked_up():
    tasks = [f"connects[redis://:pw{number}@cache]" for number in range(700)]
    mask = Masker().published
    names = masked_names(tasks, mask)
    assert len({len(name) for name in names.values()}) > 1, "no two short tags were the same"
    assert [task_named(names[task], tasks) for task in tasks] == tasks
    assert masked_names(names.values(), mask) == {}


def test_no_published_file_holds_a_secret(audit, tmp_path):
    hold = "sh -c 'sleep 600; true'"
    leaves = {
        "id": "leaves",
        "solution": f"""
            password=${{DB#*admin:}}; password=${{password%@*}}
            echo "$password"; touch "/tmp/$password" "/tmp/$(echo "$password" | sed s/%40/@/)"
            {hold} mysql -pquiet$((6 * 7))otter shop >/dev/null 2>&1 &
            {hold} curl -u admin:amber$((6 * 7))heron >/dev/null 2>&1 &
            touch done
        """,
        "test": "test -e done",
    }
    victim = SOUND | {"id": "victim", "test": f"{SOUND['test']} && ! ls /tmp/*@*"}
    write(tmp_path, {"audit.toml": toml(leaves, victim, reset="rm -f ./*", env={"DB": "${DB}"})})
    env = os.environ | {"DB": "postgres://admin:plum%40orchard@localhost/orders"}
    done = audit("certify", "audit.toml", "--trials", 1, "--include-output", "--out", "run", env=env)
    assert done.status == 1
    published = {it.name: it.read_text() for it in (tmp_path / "run").iterdir() if it.suffix != ".sqlite"}
    assert {"report.html", "card.md", "card.json", "junit.xml", "summary.md", "graph.dot"} <= set(published)
    for name, text in (published | {"terminal": done.stdout + done.stderr}).items():
        assert not [it for it in ("plum", "orchard", "42otter", "42heron") if it in text], name
    names = {
        it["name"].removeprefix("sh -c sleep 600; true ")
        for it in json.loads(published["report.json"])["leftovers"]
    }
    assert {"/tmp/***", "mysql -p*** shop", "curl -u admin:***"} <= names
