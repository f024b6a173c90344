"""Holds a client of the admin API against the server's routes: its tour must use each of them with success."""

import http.client
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from confluent_kafka import Producer

from harness import kafka
from harness.paths import REPOSITORY
from harness.wait import PATIENCE_S


def server_routes():
    """Each route in the router's source, such as `GET /v1/topics/{topic}`."""
    source = (REPOSITORY / "lab/src/admin/mod.rs").read_text()
    routes = set()
    for path, handlers in re.findall(r'\.route\(\s*"([^"]+)",(.*?)(?=\.route\(|\.fallback\()', source, re.DOTALL):
        routes |= {f"{method.upper()} {path}" for method in re.findall(r"\b(get|post|put|delete)\(", handlers)}
    assert "DELETE /v1/faults/{id}" in routes, "the router is no longer written as this expects"
    return routes


@contextmanager
def _recording_proxy(admin_url, succeeded):
    class Handler(BaseHTTPRequestHandler):
        def forward(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            broker = http.client.HTTPConnection(urlsplit(admin_url).netloc)
            broker.request(self.command, self.path, body)
            reply = broker.getresponse()
            content = reply.read()
            broker.close()
            if reply.status == 200:
                succeeded.add(f"{self.command} {urlsplit(self.path).path}")
            self.send_response_only(reply.status)
            self.send_header("Content-Length", len(content))
            self.send_header("Connection", "close")
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_POST = do_PUT = do_DELETE = forward

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{proxy.server_port}"
        finally:
            proxy.shutdown()


@contextmanager
def tour(start_broker):
    """Gives the environment for a tour, and checks afterwards that the tour left no route out.

    The broker has the empty topic `t`, the member `reader` of group `live/1` on `quiet`, and the transaction `open/1`.
    """
    broker = start_broker(brokers=2, topics=["t:1", "quiet:1", "pending:1"])
    producer = Producer(
        {"bootstrap.servers": broker.kafka, "transactional.id": "open/1", "transaction.timeout.ms": 900_000}
    )
    producer.init_transactions(PATIENCE_S)
    producer.begin_transaction()
    producer.produce("pending", "never committed")
    producer.flush(PATIENCE_S)
    succeeded = set()
    patient = {"client.id": "reader", "auto.offset.reset": "earliest", "max.poll.interval.ms": 3_600_000}
    with kafka.consumer(broker, "live/1", patient) as member, _recording_proxy(broker.admin, succeeded) as url:
        member.subscribe(["quiet"])
        while not member.assignment():
            member.poll(0.05)
        yield {"TOUR_ADMIN": url}

    def is_used(route):
        pattern = re.sub(r"\{\w+\}", "[^/]+", route)
        return any(re.fullmatch(pattern, call) for call in succeeded)

    assert sorted(route for route in server_routes() if not is_used(route)) == [], "the client lacks these routes"
