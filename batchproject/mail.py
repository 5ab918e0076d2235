from collections.abc import Mapping
from typing import Any

_SMTP_OPTIONS = {
    "host": "EMAIL_HOST",
    "port": "EMAIL_PORT",
    "username": "EMAIL_HOST_USER",
    "password": "EMAIL_HOST_PASSWORD",
    "use_tls": "EMAIL_USE_TLS",
    "use_ssl": "EMAIL_USE_SSL",
}


def mailer_from(old: Mapping[str, Any]) -> dict[str, Any]:
    """An entry of Django 6.1's MAILERS, from the older settings that django-environ makes of a URL."""
    backend, options = old["EMAIL_BACKEND"], {}
    if ".smtp." in backend:
        options = {option: old[name] for option, name in _SMTP_OPTIONS.items() if old.get(name)}
    elif ".filebased." in backend:
        options = {"file_path": old["EMAIL_FILE_PATH"]}
    return {"BACKEND": backend, "OPTIONS": options}
