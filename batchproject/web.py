"""The web server of `serve` and `demo`."""

import signal
import sys
import threading
from collections.abc import Callable

from django.core.management.base import CommandError
from django.core.wsgi import get_wsgi_application
from waitress.server import create_server

from batchjobs.server.companion import companion_server
from staging.conf import setting


def serve(host: str, port: int, threads: int, announce: Callable[[str], object]) -> None:
    """Until Ctrl-C or SIGTERM, with a batch server of so many threads beside it. With no threads there is none."""
    try:
        server = create_server(
            get_wsgi_application(),
            host=host,
            port=port,
            threads=8,
            connection_limit=500,
            max_request_body_size=setting("MAX_FILE_BYTES") + 1024 * 1024,
            clear_untrusted_proxy_headers=False,  # Django heeds them only if HTTPS is set
        )
    except (OSError, ValueError) as error:
        raise CommandError(f"Cannot listen on {host}:{port}: {error}. Choose another --port.") from None
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    address = f"http://{host}:{getattr(server, 'effective_port', port)}/admin/"
    if not threads:
        announce(address)
        server.run()
        return
    with companion_server(threads, "--verbosity=0") as batch_server:
        threading.Thread(target=_stop_with, args=[batch_server.wait], daemon=True).start()
        announce(address)
        server.run()
        if batch_server.returncode is not None:
            raise CommandError("The batch server stopped, so the web server stops too.")
        signal.signal(signal.SIGTERM, signal.SIG_IGN)


def _stop_with(wait: Callable[[], object]) -> None:
    wait()
    signal.raise_signal(signal.SIGTERM)
