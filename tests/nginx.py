"""A real nginx on loopback, in front of a studio."""

import os
import shutil
import socket
import subprocess
from contextlib import contextmanager

import pytest

from tests.projects import eventually
from turnwise.studio.web.startup import free_port

SET_UPS = {
    "default": "",
    "HTTP/1.1": "proxy_http_version 1.1;",
    "keep-alive": 'proxy_http_version 1.1; proxy_set_header Connection "";',
    "websockets": 'proxy_http_version 1.1; proxy_set_header Connection "upgrade"; proxy_set_header Host $host;',
    "forwarding": "proxy_http_version 1.1; proxy_set_header Host $http_host; "
    "proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for; proxy_set_header X-Forwarded-Proto $scheme;",
}


@contextmanager
def nginx(upstream, folder):
    """Gives the proxy's port for each of `SET_UPS`."""
    program = shutil.which("nginx", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
    if not program:
        pytest.skip("no nginx: install it to test the studio behind a real proxy")
    ports = {}
    for name in SET_UPS:
        while (port := free_port("127.0.0.1", 0)) in ports.values():
            pass
        ports[name] = port
    servers = "".join(
        f"server {{ listen 127.0.0.1:{ports[name]}; location / {{ proxy_pass {upstream.rstrip('/')}; {lines} }} }}"
        for name, lines in SET_UPS.items()
    )
    paths = "".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    # Started by root, its workers run as another user, who cannot write their buffers to the test's folder.
    http = f"access_log off; proxy_max_temp_file_size 0; {paths} {servers}"
    (folder / "nginx.conf").write_text(f"daemon off; pid nginx.pid; events {{}} http {{ {http} }}")
    process = subprocess.Popen([program, "-p", str(folder), "-c", "nginx.conf", "-e", "stderr"])
    try:
        eventually(lambda: _listens(port))
        yield ports
    finally:
        process.terminate()
        process.wait()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
