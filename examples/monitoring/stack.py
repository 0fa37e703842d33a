"""Run the demo, Prometheus and Alertmanager on loopback, and print each notice, until Ctrl-C.

The servers use the files in this folder, with shorter waits, and keep their data in a temporary
directory. Flags that are not listed here go to `streameval demo`.
"""

import argparse
import json
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

import streameval as se

HERE = Path(__file__).parent
HOST = "127.0.0.1"


class PrintNotices(BaseHTTPRequestHandler):
    """The webhook that stands in for a pager and a ticket queue."""

    def do_POST(self):
        notice = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        for alert in notice["alerts"]:
            heading = f"[{notice['receiver']}] {alert['status']}"
            text = "{summary}. {description}".format_map(alert["annotations"])
            print(f"{heading}: {text}", flush=True)
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


def alertmanager_flags(directory, webhook_port):
    text = (HERE / "alertmanager.yml").read_text().replace(":5001/", f":{webhook_port}/")
    config = yaml.safe_load(text)
    config["route"] |= {"group_wait": "1s", "group_interval": "5s"}
    (directory / "alertmanager.yml").write_text(yaml.safe_dump(config))
    return [
        f"--config.file={directory / 'alertmanager.yml'}",
        f"--storage.path={directory / 'alertmanager'}",
        "--cluster.listen-address=",
    ]


def prometheus_flags(directory, demo_port, alertmanager_port):
    text = (HERE / "prometheus.yml").read_text()
    text = text.replace(':8000"', f':{demo_port}"').replace(':9093"', f':{alertmanager_port}"')
    config = yaml.safe_load(text)
    config["global"] = {"scrape_interval": "2s", "evaluation_interval": "2s"}
    if alertmanager_port is None:
        del config["alerting"]
    (directory / "prometheus.yml").write_text(yaml.safe_dump(config))
    (directory / "rules.yml").write_text(se.alert_rules(min_recall=0.8, interval="2s"))
    return [
        f"--config.file={directory / 'prometheus.yml'}",
        f"--storage.tsdb.path={directory / 'prometheus'}",
    ]


@contextmanager
def running(command, **options):
    # In a session of its own, so that Ctrl-C reaches only this script, which stops each in turn.
    with subprocess.Popen(command, start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def start_server(stack, name, program, port, flags):
    print(f"{name} is at http://{HOST}:{port}", flush=True)
    listen = f"--web.listen-address={HOST}:{port}"
    return stack.enter_context(running([program, *flags, listen, "--log.level=error"]))


def start_all(stack, ports, demo_flags):
    """The processes, by name. A server that is not installed is left out."""
    directory = Path(stack.enter_context(TemporaryDirectory()))
    webhook = stack.enter_context(HTTPServer((HOST, 0), PrintNotices))
    threading.Thread(target=webhook.serve_forever, daemon=True).start()
    stack.callback(webhook.shutdown)

    processes = {}
    alertmanager = shutil.which("alertmanager") or shutil.which("prometheus-alertmanager")
    if alertmanager:
        flags = alertmanager_flags(directory, webhook.server_port)
        processes["Alertmanager"] = start_server(
            stack, "Alertmanager", alertmanager, ports.alertmanager_port, flags
        )
    else:
        print("Alertmanager is not installed, so no notice will be printed.", flush=True)
    if prometheus := shutil.which("prometheus"):
        notified = ports.alertmanager_port if alertmanager else None
        flags = prometheus_flags(directory, ports.port, notified)
        processes["Prometheus"] = start_server(
            stack, "Prometheus", prometheus, ports.prometheus_port, flags
        )
    else:
        print("Prometheus is not installed, so no alert will fire.", flush=True)

    # Through a pipe the demo prints plain lines, which notices can come between.
    command = [sys.executable, "-m", "streameval", "demo", "--serve", f"--port={ports.port}"]
    demo = stack.enter_context(running([*command, *demo_flags], stdout=subprocess.PIPE, text=True))
    threading.Thread(target=relay, args=[demo.stdout], daemon=True).start()
    return processes | {"The demo": demo}


def relay(lines):
    with suppress(ValueError):  # the pipe is closed when the demo is stopped
        for line in lines:
            print(line, end="", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8000, help="of the demo")
    parser.add_argument("--prometheus-port", type=int, default=9090)
    parser.add_argument("--alertmanager-port", type=int, default=9093)
    ports, demo_flags = parser.parse_known_args()
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        processes = start_all(stack, ports, demo_flags)
        while True:
            for name, process in processes.items():
                if process.poll() is not None:
                    sys.exit(f"{name} has stopped. If its port is in use, see --help.")
            time.sleep(0.2)


if __name__ == "__main__":
    main()
