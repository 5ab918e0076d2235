"""Remote folders on loopback, for the real classes of django-storages. Each yields an entry of STORAGES."""

import os
import socket
import threading
from contextlib import contextmanager, suppress
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit
from xml.sax.saxutils import escape


@contextmanager
def s3(folder):
    import boto3
    from moto import mock_aws

    keys = {"access_key": "test", "secret_key": "test", "region_name": "us-east-1"}
    with mock_aws():
        boto3.client("s3", region_name="us-east-1").create_bucket(Bucket="files")
        yield {
            "BACKEND": "storages.backends.s3.S3Storage",
            "OPTIONS": {"bucket_name": "files", "location": "erp", **keys},
        }


@contextmanager
def ftp(folder):
    from pyftpdlib.authorizers import DummyAuthorizer
    from pyftpdlib.handlers import FTPHandler
    from pyftpdlib.servers import FTPServer

    (users := DummyAuthorizer()).add_user("erp", "test", str(folder), perm="elradfmw")
    server, stopping = (
        FTPServer(("127.0.0.1", 0), type("Handler", (FTPHandler,), {"authorizer": users})),
        threading.Event(),
    )

    def serve():
        while not stopping.is_set():
            server.serve_forever(timeout=0.02, blocking=False, handle_exit=False)
        server.close_all()

    (thread := threading.Thread(target=serve, daemon=True)).start()
    location = f"ftp://erp:test@127.0.0.1:{server.address[1]}/"
    yield {"BACKEND": "storages.backends.ftp.FTPStorage", "OPTIONS": {"location": location}}
    stopping.set()
    thread.join()


@contextmanager
def sftp_that_deletes_nothing(folder):
    import paramiko

    class Door(paramiko.ServerInterface):
        def check_auth_password(self, username, password):
            return paramiko.AUTH_SUCCESSFUL

        def check_channel_request(self, kind, chanid):
            return paramiko.OPEN_SUCCEEDED

    class Files(paramiko.SFTPServerInterface):
        """What is not defined here, such as `remove`, is refused."""

        def list_folder(self, path):
            return [self.stat(f"{path}/{name}") for name in os.listdir(f"{folder}/{path}")]

        def stat(self, path):
            with suppress(FileNotFoundError):
                return paramiko.SFTPAttributes.from_stat(os.stat(f"{folder}/{path}"), os.path.basename(path))
            return paramiko.SFTP_NO_SUCH_FILE

        def mkdir(self, path, attr):
            os.mkdir(f"{folder}/{path}")
            return paramiko.SFTP_OK

        def open(self, path, flags, attr):
            handle = paramiko.SFTPHandle(flags)
            handle.readfile = handle.writefile = open(f"{folder}/{path}", "w+b" if flags & os.O_CREAT else "rb")  # noqa: SIM115
            handle.stat = lambda: self.stat(path)
            return handle

    def serve():
        transports.append(transport := paramiko.Transport(listener.accept()[0]))
        transport.add_server_key(paramiko.ECDSAKey.generate())
        transport.set_subsystem_handler("sftp", paramiko.SFTPServer, Files)
        transport.start_server(server=Door())

    transports = []
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        login = {"port": listener.getsockname()[1], "username": "erp", "password": "test", "look_for_keys": False}
        options = {
            "host": "127.0.0.1",
            "root_path": "/",
            "params": login | {"allow_agent": False},
            "known_host_file": os.devnull,
        }
        yield {"BACKEND": "storages.backends.sftpstorage.SFTPStorage", "OPTIONS": options}
    for transport in transports:
        transport.close()


@contextmanager
def azure(folder):
    """The five requests of the Blob service that the storage makes."""
    blobs = {}

    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *arguments):
            pass

        @property
        def blob(self):
            return unquote(urlsplit(self.path).path).removeprefix("/erp/files/")

        def answer(self, status, body=b"", **headers):
            self.send_response(status)
            for name, value in {"Content_Length": len(body), "ETag": "1", **headers}.items():
                self.send_header(name.replace("_", "-"), value)
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(body)

        def do_GET(self):
            if "comp" in (query := parse_qs(urlsplit(self.path).query)):
                names = (name for name in blobs if name.startswith(query.get("prefix", [""])[0]))
                listed = "".join(
                    f"<Blob><Name>{escape(name)}</Name><Properties><BlobType>BlockBlob</BlobType></Properties></Blob>"
                    for name in names
                )
                page = f"<EnumerationResults><Blobs>{listed}</Blobs><NextMarker/></EnumerationResults>"
                self.answer(200, page.encode(), Content_Type="application/xml")
            elif self.blob in blobs:
                body, modified = blobs[self.blob]
                whole = f"bytes 0-{len(body) - 1}/{len(body)}"
                self.answer(200, body, Last_Modified=modified, Content_Range=whole, x_ms_blob_type="BlockBlob")
            else:
                self.answer(404, x_ms_error_code="BlobNotFound")

        def do_HEAD(self):
            self.do_GET()

        def do_PUT(self):
            blobs[self.blob] = self.rfile.read(int(self.headers["Content-Length"])), formatdate(usegmt=True)
            self.answer(201)

        def do_DELETE(self):
            del blobs[self.blob]
            self.answer(202)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        account = f"AccountName=erp;AccountKey=dGVzdA==;BlobEndpoint=http://127.0.0.1:{server.server_port}/erp"
        options = {"connection_string": account, "azure_container": "files", "location": "erp"}
        yield {"BACKEND": "storages.backends.azure_storage.AzureStorage", "OPTIONS": options}
        server.shutdown()
