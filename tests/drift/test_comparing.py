import pytest

from auditor.record.file_digests import public_digest
from auditor.scoring.drift import Inventory, drift_between, grouped
from probes.packages import installed_versions
from reports.document import HarnessFiles, MachineFacts


def images(*packages):
    machines = [MachineFacts(kind="docker", pinned_to="", tasks=[f"t{n}"]) for n in range(len(packages))]
    return Inventory(machines=machines, packages=grouped(packages))


def harness(digests, is_traced=True):
    return Inventory(harness="command", harness_files=HarnessFiles(digests=digests, is_traced=is_traced))


def test_each_managers_records_give_names_and_versions():
    records = {
        "/var/lib/dpkg/status": b"Package: git\nVersion: 1:2.39\n\n"
        b"Package: x\nStatus: deinstall ok config-files\n",
        "/lib/apk/db/installed": b"P:musl\nV:1.2\n",
        "/a/Text_Kit-1.0.dist-info/METADATA": b"Name: Text_Kit\nVersion: 1.0\n",
        "/b/Text_Kit-2.0.dist-info/METADATA": b"Name: Text_Kit\nVersion: 2.0\n",
        "/app/node_modules/@s/pad/package.json": b'{"version": "3.0.0"}',
    }
    assert installed_versions(records) == [
        "apk:musl 1.2",
        "deb:git 1:2.39",
        "npm:@s/pad 3.0.0",
        "pip:text-kit 1.0",
        "pip:text-kit 2.0",
    ]


def test_a_package_of_many_images_is_stored_once():
    base = [f"deb:lib{number} 1" for number in range(400)]
    groups = grouped([[*base, f"pip:own {number}"] for number in range(300)])
    assert sum(len(group.installed) for group in groups) == 700


def test_a_change_names_both_versions_and_the_tasks_that_it_reaches():
    then = images(["deb:a 1", "pip:kit 1.0", "pip:old 1"], ["deb:a 1", "pip:kit 1.0"])
    now = images(["deb:a 2", "pip:kit 2.0"], ["deb:a 2", "pip:kit 1.0", "pip:kit 3.0"])
    assert drift_between(then, now).changes == [
        "kit 1.0 to 2.0 (pip), for t0.",
        "kit 3.0 was added (pip), for t1.",
        "old 1 was removed (pip), for t0.",
        "a 1 to 2 (deb).",
    ]


def test_packages_that_one_side_did_not_list_are_neither_changed_nor_compared():
    assert drift_between(images(None), images(["pip:kit 1.0"])) == (
        [],
        [],
        ["the packages, which were not listed both times"],
    )
    assert drift_between(images([]), images(["pip:kit 1.0"])).changes == ["kit 1.0 was added (pip)."]


def test_only_files_with_a_digest_on_both_sides_count_as_compared():
    then = harness({"a.sh": "1", "b.sh": "1", "c.sh": "1", "d.sh": "1", ".env": "secret", "data": "1"})
    now = {"a.sh": "1", "b.sh": "2", "c.sh": "missing", "d.sh": "written", ".env": "secret", "unused.py": "1"}
    assert drift_between(then, harness(now, is_traced=False)) == (
        ["b.sh changed.", "c.sh is gone."],
        ["1 file of the harness"],
        [
            ".env, which may hold a secret",
            "d.sh, which changed while a run went on",
            "data, which only one run recorded",
        ],
    )


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (".env", "DB={}"),
        ("pw", "{}\n"),
        ("run.sh", "mysql -p{} -e 'select 1'"),
        ("run.py", 'DB_PASSWORD = "{}"\n'),
        ("settings.yaml", "url: postgres://me:{}@db/x\n" + "more: 1\n" * 50),
    ],
)
def test_a_digest_singles_out_no_password(name, text):
    digests = {public_digest(name, text.format(f"hunter{'2' * (n % 5)}{n}").encode()) for n in range(2000)}
    assert len(digests) <= 256


def test_a_digest_shows_an_edit_to_code_or_to_a_small_setting():
    assert public_digest("run.sh", b"LIMIT=5")[:16] != public_digest("run.sh", b"LIMIT=1")[:16]
    assert public_digest("limit.txt", b"5") != public_digest("limit.txt", b"1")
