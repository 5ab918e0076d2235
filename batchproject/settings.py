"""Settings from the environment. Another settings module may import these and add to them."""

import os
from pathlib import Path

import django
from environ import Env
from psycopg import IsolationLevel

from batchproject.home import batch_home, secret_key
from batchproject.mail import mailer_from
from batchproject.private_db import PrivateDatabase

env = Env()

# Secrets are read as they are: `env` would take one that starts with $ for the name of another variable.
SECRET_KEY = os.environ.get("SECRET_KEY") or secret_key()
DEBUG = env.bool("DEBUG", False)
ALLOWED_HOSTS = env.list("ALLOWED_HOSTS", default=["localhost", "127.0.0.1", "[::1]"])
CSRF_TRUSTED_ORIGINS = env.list("CSRF_TRUSTED_ORIGINS", default=[])
if env.bool("HTTPS", False):  # behind a proxy that ends TLS and sets X-Forwarded-Proto
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_REDIRECT_EXEMPT = [r"^healthz$"]
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True

PRIVATE_DATABASE = not env.str("DATABASE_URL", "")
DATABASES = {"default": Env.db_url_config(env.str("DATABASE_URL", "") or PrivateDatabase(batch_home()).url())}
DATABASES["default"] |= {"CONN_MAX_AGE": 600, "CONN_HEALTH_CHECKS": True, "DISABLE_SERVER_SIDE_CURSORS": True}
_options = DATABASES["default"].setdefault("OPTIONS", {})
_options.setdefault("connect_timeout", 5)
DATABASES["default"] |= {name.upper(): _options.pop(name) for name in ("host", "port") if name in _options}
_options.setdefault("isolation_level", IsolationLevel.READ_COMMITTED)
_options.setdefault("tcp_user_timeout", 25_000)
if "," in str(DATABASES["default"].get("HOST")):
    _options.setdefault("target_session_attrs", "read-write")

INSTALLED_APPS = [
    "batchproject",
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "django_q",
    "ninja",
    "batchjobs",
    "staging",
    "staging.ledger",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "batchjobs.middleware.DatabaseOutages",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "batchjobs.middleware.PopupAlerts",
]
ROOT_URLCONF = "batchproject.urls"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        # In a checkout. The wheel carries each app's templates inside the app.
        "DIRS": [Path(__file__).resolve().parent.parent / "templates"],
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"} for name in ("MinimumLength", "CommonPassword")
]
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
TIME_ZONE = env.str("TIME_ZONE", "UTC")
USE_TZ = True
LANGUAGE_CODE = env.str("LANGUAGE_CODE", "en-us")

STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True  # so that there is no collectstatic step

_mail = Env.email_url_config(env.str("EMAIL_URL", "smtp://localhost:25"))
if django.VERSION < (6, 1):
    globals().update(_mail)
else:
    MAILERS = {"default": mailer_from(_mail)}
DEFAULT_FROM_EMAIL = env.str("DEFAULT_FROM_EMAIL", "batchjobs@localhost")
# Alerts of jobs that have no owner go to these. Django 6 has dropped the name beside each address.
ADMINS = [address if django.VERSION >= (6,) else ("", address) for address in env.list("ADMINS", default=[])]

# For ordinary django-q2 tasks, which a `qcluster` of their own runs. Batch servers configure their clusters themselves.
Q_CLUSTER = {"name": "batchproject", "orm": "default", "timeout": 300, "retry": 360}
BATCHJOBS = {
    "THREADS": env.int("BATCH_THREADS", 4),
    "LEASE_SECONDS": env.float("BATCH_LEASE_SECONDS", 15),
    "GRACE_SECONDS": env.float("BATCH_GRACE_SECONDS", 20),
    "METRICS_TOKEN": os.environ.get("METRICS_TOKEN", ""),
    "SITE_URL": env.str("SITE_URL", ""),
    "DAY_STARTS": env.str("BATCH_DAY_STARTS", "00:00"),
    "HEARTBEAT_URL": env.str("BATCH_HEARTBEAT_URL", ""),
    "COPY": env.bool("BATCH_COPY", False),
    "WORKER_MEMORY_MB": env.int("BATCH_WORKER_MEMORY_MB", 1024),
}
STAGING = {
    "CURRENCY": env.str("STAGING_CURRENCY", ""),
    "ARRIVAL_TIMEOUT_SECONDS": env.float("STAGING_ARRIVAL_TIMEOUT_SECONDS", 300),
}
if django.VERSION >= (6,):
    TASKS = {"default": {"BACKEND": "batchjobs.tasks_backend.BatchBackend", "QUEUES": []}}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "filters": {"task": {"()": "batchjobs.logs.TaskFilter"}},
    "formatters": {"plain": {"format": "%(asctime)s %(levelname)s %(name)s[%(process)d]%(batch)s %(message)s"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "filters": ["task"], "formatter": "plain"}},
    "root": {"handlers": ["stderr"], "level": env.str("LOG_LEVEL", "WARNING")},
    "loggers": {
        "django": {"handlers": []},
        "django.request": {"level": "ERROR"},
        "waitress.queue": {"level": "ERROR"},
    },
}
