"""A model on loopback that tells terminus-2 to type what its task has after `TYPE`.

A line `LOOK` ends a reply. In a later one, `<<PATTERN>>` stands for its last match on the screens so far.
"""

import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Model(BaseHTTPRequestHandler):
    def do_POST(self):
        messages = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"]
        replies, turn = messages[0]["content"].split("\nLOOK\n"), len(messages) // 2
        screens = "\n".join(message["content"] for message in messages[2::2])
        lines = [
            re.sub(r"<<(.+?)>>", lambda seen: ["", *re.findall(seen[1], screens, re.MULTILINE)][-1], line)
            for line in re.findall(r"TYPE (.*)", "".join(replies[turn : turn + 1]))
        ]
        commands = [{"keystrokes": f"{it}\n", "duration": 0.5} for it in lines]
        reply = {
            "analysis": "-",
            "plan": "-",
            "commands": commands,
            "task_complete": turn + 1 >= len(replies),
        }
        choice = {
            "index": 0,
            "finish_reason": "stop",
            "message": {"role": "assistant", "content": json.dumps(reply)},
        }
        usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"id": "1", "model": "m", "choices": [choice], "usage": usage}).encode())

    def log_message(self, *_):
        pass


@contextmanager
def scripted_model():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Model) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()
