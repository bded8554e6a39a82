"""Loopback proxies that stand between the workers and a test's own servers."""

import socket
import threading
import time
from contextlib import contextmanager, suppress

from deploy.stack import HOST, free_port

TAKE_TRANSACTIONAL_ID, END_TRANSACTION, COMMIT_OFFSETS = 22, 26, 28  # Kafka's API keys.
_MARKERS_WRITTEN_S = 0.3


def _cut(*connections):
    for connection in connections:
        with suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)


class Proxy:
    """One address for whichever server listens on `target_port` when a client connects."""

    def __init__(self, target_port):
        self.target_port, self.port = target_port, free_port()
        self.address = f"{HOST}:{self.port}"
        self._listener = socket.create_server((HOST, self.port))
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        _cut(self._listener)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=[self._listener.accept()[0]], daemon=True).start()

    def _serve(self, client):
        with client, suppress(OSError), socket.create_connection((HOST, self.target_port)) as server:
            for connection in (client, server):
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            doomed = set()
            replies = threading.Thread(target=self._pump, args=[self.replies(server, doomed), client], daemon=True)
            replies.start()
            self._pump(self.requests(client, doomed), server)
            replies.join()

    def _pump(self, pieces, destination):
        with suppress(OSError):
            for piece in pieces:
                destination.sendall(piece)
        _cut(destination)

    def requests(self, source, doomed):
        return iter(lambda: source.recv(1 << 16), b"")

    replies = requests


def _frames(source):
    with source.makefile("rb") as stream:
        while size := stream.read(4):
            yield size + stream.read(int.from_bytes(size))


class KafkaProxy(Proxy):
    """Counts commits of offsets. It can let one reach the broker, and cut the connection in place of the reply."""

    def __init__(self, target_port):
        super().__init__(target_port)
        self.commits = self.dropped = 0
        self.drop_next = self._has_offsets = False
        self._may_end = threading.Event()
        self._may_end.set()

    @contextmanager
    def no_transaction_ending(self):
        """Holds back the requests that commit or abort, and lets the broker finish those that it has."""
        self._may_end.clear()
        try:
            time.sleep(_MARKERS_WRITTEN_S)
            yield
        finally:
            self._may_end.set()

    def broker_settings(self):
        return {
            "listeners": f"PROXIED://{HOST}:{self.target_port}",
            "advertised.listeners": f"PROXIED://{self.address}",
            "listener.security.protocol.map": "PROXIED:PLAINTEXT",
        }

    def requests(self, source, doomed):
        for frame in _frames(source):
            api, correlation = int.from_bytes(frame[4:6]), frame[8:12]
            if api in (TAKE_TRANSACTIONAL_ID, END_TRANSACTION):
                self._may_end.wait()
            if api == COMMIT_OFFSETS:
                self._has_offsets = True
            elif api == END_TRANSACTION and self._has_offsets:
                self._has_offsets, self.commits = False, self.commits + 1
                if self.drop_next:
                    self.drop_next = False
                    doomed.add(correlation)
            yield frame

    def replies(self, source, doomed):
        for frame in _frames(source):
            if frame[4:8] in doomed:
                self.dropped += 1
                return
            yield frame
