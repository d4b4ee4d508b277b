"""A Xen pool of 5 hosts and 20 VMs on 127.0.0.1 to 127.0.0.5, which speaks XML-RPC and rrd_updates."""

import random
import threading
import time
import xmlrpc.client
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

PASSWORD = "hunter2<&"
GHZ = [2.0, 2.2, 2.4, 2.6, 3.0]
# VM n is on host n % 5, and has two vCPUs, busy for (n + 1) / 100 and 0.5 of the time.
CPU_S_PER_S = sum((n + 1) / 100 + 0.5 for n in range(20))
CYCLES_PER_S = sum(((n + 1) / 100 + 0.5) * GHZ[n % 5] * 1e9 for n in range(20))


class Pool:
    def __init__(self, now=time.time, tls=None):
        self.now, self.tokens, self.logins, self.starts = now, set(), 0, []
        self.busy = lambda vm, t: (vm + 1) / 100  # of its first vCPU, in the five seconds up to t
        self.early_s = 0  # by which it reports its rows, so that a test in real time need not wait
        self.place = {vm: vm % 5 for vm in range(20)}
        self.down, self.ahead_s, self.speed = set(), [0] * 5, [f"{ghz * 1000:.3f}" for ghz in GHZ]
        self.servers, port = [], 0
        for host in range(5):
            server = ThreadingHTTPServer((f"127.0.0.{host + 1}", port), Handler)
            server.pool, server.host, port = self, host, server.server_port
            if tls:
                server.socket = tls.wrap_socket(server.socket, server_side=True)
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            self.servers.append(server)
        self.member = f"http{'s' * bool(tls)}://127.0.0.3:{port}"

    def close(self):
        for server in self.servers:
            server.shutdown()
            server.server_close()

    def call(self, host, method, first, *rest):
        """Returns the value, or raises LookupError with the failure's details."""
        if host:
            raise LookupError("HOST_IS_SLAVE", "127.0.0.1")
        if method == "session.login_with_password":
            if (first, rest[0]) != ("root", PASSWORD):
                raise LookupError("SESSION_AUTHENTICATION_FAILED", first, "Authentication failure")
            self.logins += 1
            self.tokens.add(token := f"OpaqueRef:secret-{self.logins}")
            return token
        if first not in self.tokens:
            raise LookupError("SESSION_INVALID", first)
        match method:
            case "session.logout":
                return self.tokens.remove(first) or ""
            case "pool.get_all" | "pool.get_all_records":
                return {"pool": {"master": "0"}} if method.endswith("records") else ["pool"]
            # Older clients ask for these three as they log in.
            case "pool.get_master":
                return "0"
            case "host.get_API_version_major":
                return "2"
            case "host.get_API_version_minor":
                return "21"
            case "host.get_servertime":
                moment = datetime.fromtimestamp(self.now() + self.ahead_s[int(rest[0])], UTC)
                return xmlrpc.client.DateTime(moment.strftime("%Y%m%dT%H:%M:%SZ"))
            case "host.get_all_records":
                return {str(n): self._host(n) for n in range(5)}
            case "VM.get_all_records":
                guests = [_vm(f"vm-{n}", f"{'worker' if n < 19 else 'mail'}-{n}") for n in range(20)]
                others = [
                    *(_vm(f"dom0-{n}", "Control domain", True) for n in range(5)),
                    _vm("t", "template", state="Halted"),
                ]
                return {f"OpaqueRef:{each['uuid']}": each for each in guests + others}
        raise LookupError("MESSAGE_METHOD_UNKNOWN", method)

    def updates(self, host, start):
        now = self.now() + self.ahead_s[host]
        step = 5 if now - start < 600 else 60
        self.starts.append(start)
        columns = {f"host:{host}:cpu0": lambda t: 0.9, f"vm:dom0-{host}:cpu0": lambda t: 0.7}
        for vm in (vm for vm, place in self.place.items() if place == host):
            columns[f"vm:vm-{vm}:cpu0"] = lambda t, vm=vm: self.busy(vm, t - self.ahead_s[host])
            columns |= {f"vm:vm-{vm}:{name}": lambda t: 0.5 for name in ("cpu1", "cpu_usage", "memory")}
        names = random.Random(start).sample(sorted(columns), len(columns))
        rows = (
            f"<row><t>{t}</t>{''.join(f'<v>{columns[name](t)}</v>' for name in names)}</row>"
            for t in range(int((now + self.early_s) // step * step), start - 1, -step)
        )
        legend = "".join(f"<entry>AVERAGE:{name}</entry>" for name in names)
        return f"<xport><meta><step>{step}</step><legend>{legend}</legend></meta><data>{''.join(rows)}</data></xport>"

    def _host(self, n):
        info = {"speed": self.speed[n]} if self.speed[n] else {}
        return {
            "name_label": f"host-{n}",
            "address": f"127.0.0.{n + 1}",
            "cpu_info": info,
            "enabled": True,
            "resident_VMs": ["a"],
        }


def _vm(uuid, name, control=False, state="Running"):
    return {"uuid": uuid, "name_label": name, "is_control_domain": control, "power_state": state}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        arguments, method = xmlrpc.client.loads(self.rfile.read(int(self.headers["Content-Length"])))
        try:
            reply = {
                "Status": "Success",
                "Value": self.server.pool.call(self.server.host, method, *arguments),
            }
        except LookupError as failure:
            reply = {"Status": "Failure", "ErrorDescription": list(failure.args)}
        self.answer(200, xmlrpc.client.dumps((reply,), methodresponse=True))

    def do_GET(self):
        pool, host, query = self.server.pool, self.server.host, dict(parse_qsl(urlsplit(self.path).query))
        if host in pool.down:
            self.close_connection = True
        elif query.get("session_id") not in pool.tokens:
            self.answer(401, "")
        elif self.headers["Accept"] != "text/xml" or "json" in query:
            self.answer(200, "{}")
        else:
            self.answer(200, pool.updates(host, int(query["start"])))

    def answer(self, status, text):
        self.send_response(status)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass
