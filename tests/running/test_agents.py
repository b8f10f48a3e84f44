"""Agent commands: their network, their tokens and errors, and leaks that they leave only sometimes."""

import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

AGENT = """
import json, os, socket, urllib.request
prompt, result = open(os.environ["AUDIT_PROMPT"]).read(), {}
try:
    if prompt == "direct":
        socket.create_connection(("127.0.0.1", PORT))
    result = json.load(urllib.request.urlopen(prompt))
    open("answer", "w").close()
except OSError as error:
    result = {"error": str(error), "tokens": 1}
json.dump(result, open(os.environ["AUDIT_AGENT_RESULT"], "w"))
"""


@pytest.fixture
def api():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.paths.append(self.path)
            self.send_response(429 if self.path == "/busy" else 200)
            self.end_headers()
            self.wfile.write(b'{"tokens": 500, "cost": 0.25}')

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.paths = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_an_agent_reaches_its_api_and_nothing_else(run_suite, audit, tmp_path, api):
    port = api.server_port
    (tmp_path / "files").mkdir()
    (tmp_path / "files/agent.py").write_text(AGENT.replace("PORT", str(port)))
    prompts = {
        "allowed": f"http://127.0.0.1:{port}/chat",
        "busy": f"http://127.0.0.1:{port}/busy",
        "other": f"http://127.0.0.2:{port}/other",
        "direct": "direct",
    }
    suite = '[machine]\ncopy = "files"\nnetwork = { allow = ["127.0.0.1"] }\n' + "".join(
        f'[[task]]\nid = "{name}"\nprompt = "{it}"\ntest = "test -e answer"\n' for name, it in prompts.items()
    )
    _, report = run_suite(suite, "--trials", 1, "--agent", f"{sys.executable} agent.py", command="rerun")
    assert {it["task"]: (it["cause"], it["tokens"], it["refused_hosts"]) for it in report["attempts"]} == {
        "allowed": (None, 500, []),
        "busy": ("api_error", 1, []),
        "other": ("api_error", 1, ["127.0.0.2"]),
        "direct": ("api_error", 1, []),
    }
    assert sorted(api.paths) == ["/busy", "/chat"]
    assert report["scores"]["fresh"]["infra_by_cause"] == {"api_error": 3}
    assert '"successes_per_million_tokens": 500' in audit("score", "run", "--json").stdout


def test_a_leak_of_some_attempts_is_proved_by_real_runs(run_suite):
    # With 32 attempts at the source, the chance that none leaks is one in four billion.
    agent = 'grep -q build "$AUDIT_PROMPT" && [ $(od -An -N1 -tu1 /dev/urandom) -lt 128 ] && touch /tmp/lock'
    done, report = run_suite(
        """task = [{ id = "source", prompt = "build", test = "true" },
                   { id = "target", prompt = "rest", test = "test ! -e /tmp/lock" }]""",
        *("--agent", agent, "--trials", 8),
    )
    (finding,) = report["findings"]
    assert (done.status, finding["proof"], finding["sources"]) == (1, "replayed", ["source"])
    assert [it["name"] for it in finding["resources"]] == ["/tmp/lock"]
    assert report["reused_minus_fresh"]["difference"] <= 0
