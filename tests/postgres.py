"""A real PostgreSQL on loopback, with a user who owns one database and has no other right."""

import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psycopg

from tests.support import free_port, require_program, wait_for

# The server refuses to run as root.
ACCOUNT = {"user": "nobody", "cwd": "/"} if os.geteuid() == 0 else {}


def program(name):
    """Debian keeps the server's programs off the PATH."""
    installed = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    return require_program(name, *map(str, installed), f"/usr/sbin/{name}")


def private_folder():
    folder = Path(tempfile.mkdtemp(prefix="streameval-postgres-"))
    if ACCOUNT:
        shutil.chown(folder, ACCOUNT["user"])
    return folder


def run(name, *arguments):
    subprocess.run([program(name), *arguments], check=True, capture_output=True, **ACCOUNT)


def answers(url):
    try:
        psycopg.connect(url).close()
    except psycopg.OperationalError:
        return False
    return True


class PostgresServer:
    """Given a `primary`, it starts from a copy of that one as it is now."""

    def __init__(self, *settings, primary=None):
        self.port, self.process, self._settings = free_port(), None, settings
        self.folder, self._is_new = private_folder(), primary is None
        self.data = self.folder / "data"
        if primary is None:
            run("initdb", "-D", self.data, "-U", "admin", "-A", "trust", "-E", "UTF8", "--no-sync")
        else:
            source = primary.url_of("admin")
            run("pg_basebackup", "-D", self.data, "-d", source, "-R", "-c", "fast", "--no-sync")

    @property
    def url(self):
        return self.url_of("app")

    def url_of(self, user, database="app"):
        return f"postgresql://{user}@127.0.0.1:{self.port}/{database}"

    def start(self):
        settings = ["listen_addresses=127.0.0.1", "unix_socket_directories=", f"port={self.port}"]
        options = [f"-c{each}" for each in (*settings, *self._settings)]
        self.process = subprocess.Popen(
            [program("postgres"), "-D", self.data, *options], stderr=subprocess.DEVNULL, **ACCOUNT
        )
        wait_for(lambda: answers(self.url_of("admin", "postgres")))
        if self._is_new:
            self._is_new = False
            self.sql("CREATE ROLE app LOGIN", "postgres")
            self.sql("CREATE DATABASE app OWNER app", "postgres")
        return self

    def sql(self, statement, database="app"):
        with psycopg.connect(self.url_of("admin", database), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def empty(self):
        self.sql("DROP SCHEMA IF EXISTS streameval CASCADE")

    def drop_connections(self):
        self.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'app'")

    def stop_following(self):
        run("pg_ctl", "promote", "-D", self.data)  # a query might conflict with the recovery

    def take_over(self, primary):
        """A failover: the primary dies, and this server answers at its address."""
        primary.stop()
        self.stop()
        self.port = primary.port
        self.start()

    def stop(self):
        """As in a crash: it recovers from its write-ahead log when it starts again."""
        if self.process is not None:
            self.process.send_signal(signal.SIGQUIT)
            self.process.wait()

    def remove(self):
        self.stop()
        shutil.rmtree(self.folder)


class Pooler:
    """PgBouncer, which hands its connections from client to client between transactions."""

    def __init__(self, server, size=2):
        self._folder, port = private_folder(), free_port()
        self.url = f"postgresql://app@127.0.0.1:{port}/app"
        (self._folder / "pooler.ini").write_text(
            f"[databases]\napp = host=127.0.0.1 port={server.port} user=app\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            f"auth_type = any\npool_mode = transaction\ndefault_pool_size = {size}\n"
        )
        command = [program("pgbouncer"), self._folder / "pooler.ini"]
        self._process = subprocess.Popen(command, stderr=subprocess.DEVNULL, **ACCOUNT)
        wait_for(lambda: answers(self.url))

    def close(self):
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self._folder)
