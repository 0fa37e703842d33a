"""A real Redis or Valkey on loopback, and a relay in front of it that can lose replies."""

import socket
import subprocess
import threading
from contextlib import suppress

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from tests.support import free_port, require_program, wait_for


class RedisServer:
    def __init__(self, folder, *options, program="redis-server"):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.client = redis.Redis(port=self.port, host="127.0.0.1", retry=Retry(NoBackoff(), 1))
        self.process = None
        self._command = [
            *(require_program(program), "--bind", "127.0.0.1"),
            *("--dir", str(folder), "--save", "", *options),
        ]

    def start(self):
        self.process = subprocess.Popen(
            [*self._command, "--port", str(self.port)], stdout=subprocess.DEVNULL
        )
        wait_for(self._answers)
        return self

    def _answers(self):
        with socket.create_connection(("127.0.0.1", self.port)) as probe:
            probe.sendall(b"PING\r\n")
            return b"LOADING" not in probe.recv(100)

    def follow(self, primary):
        """Become a replica, and wait until it has all that the primary has."""
        primary.client.config_set("repl-diskless-sync-delay", 0)
        self.client.replicaof("127.0.0.1", primary.port)
        wait_for(lambda: self.client.info("replication").get("master_link_status") == "up")

    def stop_following(self):
        self.client.replicaof("NO", "ONE")

    def take_over(self, primary):
        """A failover: the primary dies, and this server answers at its address."""
        primary.stop()
        self.stop_following()
        self.client.config_set("port", primary.port)
        self.client.close()
        self.port, self.url, self.client = primary.port, primary.url, primary.client

    def stop(self):
        if self.process is not None:
            self.process.kill()
            self.process.wait()
        self.client.close()


class LossyRelay:
    """Passes traffic on. While `losses` is above 0, it hangs up in place of answering a write.

    While `blocked`, it takes no new connection. Only a write holds `sign`.
    """

    def __init__(self, port, sign=b"max_slices"):
        self.losses = 0
        self.blocked = False
        self._port, self._sign = port, sign
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.url = f"redis://127.0.0.1:{self.port}/0"
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                if self.blocked:
                    near.close()
                    continue
                far = socket.create_connection(("127.0.0.1", self._port))
                writing = threading.Event()
                for pump in (self._requests, self._replies):
                    threading.Thread(target=pump, args=(near, far, writing), daemon=True).start()

    def _requests(self, near, far, writing):
        with suppress(OSError), far:
            while data := near.recv(65536):
                if self._sign in data:
                    writing.set()
                far.sendall(data)

    def _replies(self, near, far, writing):
        with suppress(OSError), near:
            while data := far.recv(65536):
                if writing.is_set() and self.losses and not data.startswith(b"-"):
                    self.losses -= 1
                    near.shutdown(socket.SHUT_RDWR)
                    return
                writing.clear()
                near.sendall(data)

    def close(self):
        self._listener.close()
