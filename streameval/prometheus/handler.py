"""Answers a request, and drops a client that stalls, so that it cannot hold a thread."""

import io
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler

CLIENT_SECONDS = 20.0  # for sending the whole request, and again for taking the whole answer


class _Connection(io.RawIOBase):
    """One direction of a socket, whose time runs from its first use."""

    def __init__(self, connection: socket.socket) -> None:
        self._socket = connection
        self._deadline: float | None = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with self._in_time():
            return self._socket.recv_into(buffer)

    def write(self, data: Any) -> int:
        with self._in_time():
            self._socket.sendall(data)
        return len(data)

    @contextmanager
    def _in_time(self) -> Iterator[None]:
        self._deadline = self._deadline or time.monotonic() + CLIENT_SECONDS
        self._socket.settimeout(max(self._deadline - time.monotonic(), 1e-6))
        try:
            yield
        except TimeoutError:
            raise ConnectionAbortedError from None  # which wsgiref takes without a traceback


class ImpatientHandler(WSGIRequestHandler):
    def setup(self) -> None:
        self.connection = self.request
        self.rfile = io.BufferedReader(_Connection(self.request))
        self.wfile = _Connection(self.request)  # type: ignore[assignment]

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are not logged."""
