import fcntl
import os
import secrets
from pathlib import Path
from urllib.parse import urlsplit

import dj_database_url
from django.db import InterfaceError, OperationalError

from portal.site import csp
from runner.system import folder_broker, logs
from runner.system.home import DATABASE, home, make_private, private_file
from runner.worker import protocol

HOME = home()
HOME.mkdir(parents=True, exist_ok=True, mode=0o700)
make_private()

_key = private_file("secret-key")
with _key.open() as _lock:
    fcntl.flock(_lock, fcntl.LOCK_EX)  # Several processes may start on a new home at once.
    if not _key.read_text():
        _key.write_text(secrets.token_urlsafe(50))
    SECRET_KEY = _key.read_text()


def _words(variable: str) -> list[str]:
    return os.environ.get(variable, "").replace(",", " ").split()


def _choice(variable: str, *choices: str) -> str:
    """Read a variable that holds one of `choices`, by default the first.

    A misspelling stops the start, as it could leave a portal open.
    """
    value = os.environ.get(variable, "").lower() or choices[0]
    if value not in choices:
        raise SystemExit(f"{variable} must be one of: {', '.join(choices)}.")
    return value


def _number(variable: str, default: int, least: int = 1) -> int:
    value = os.environ.get(variable, "").strip() or str(default)
    if not value.isdecimal() or int(value) < least:
        raise SystemExit(f"{variable} must be a whole number, at least {least}.")
    return int(value)


ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", *_words("HEADROOM_HOSTS")]
PUBLIC_URL = os.environ.get("HEADROOM_PUBLIC_URL", "").rstrip("/")
if PUBLIC_URL:
    _public = urlsplit(PUBLIC_URL)
    if _public.scheme not in ("http", "https") or not _public.hostname or _public.path:
        raise SystemExit("HEADROOM_PUBLIC_URL must be a scheme and a host, such as https://headroom.example.org.")
    ALLOWED_HOSTS.append(_public.hostname)
    CSRF_TRUSTED_ORIGINS = [PUBLIC_URL]
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = _public.scheme == "https"

# Only this address is believed about a client's own address and scheme.
PROXY = os.environ.get("HEADROOM_PROXY", "")
if PROXY and PUBLIC_URL.startswith("https:"):
    SECURE_SSL_REDIRECT = SECURE_HSTS_INCLUDE_SUBDOMAINS = True
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    # The local runner, `submit` on this machine and monitors do not come through the proxy.
    SECURE_REDIRECT_EXEMPT = ["^api/", "^healthz$", "^metrics$"]
    SILENCED_SYSTEM_CHECKS = ["security.W021"]  # Putting a domain on browsers' preload list is up to its owner.

LEASE_SECONDS = _number("HEADROOM_LEASE_SECONDS", protocol.LEASE_SECONDS, least=3 * protocol.HEARTBEAT_SECONDS)

ALLOW_SELF_REVIEW = os.environ.get("HEADROOM_ALLOW_SELF_REVIEW") == "1"

INSTALLED_APPS = [
    "portal.people",
    "portal.notifications",
    "portal.profiles",
    "portal.reviews",
    "portal.attachments",
    "portal.jobs",
    "portal.targets",
    "portal.rejections",
    "portal.search",
    "portal.bundles",
    "portal.library",
    "portal.overview",
    "portal.audit",
    "portal.pages",
    "portal.site",
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django.forms",
]
MIDDLEWARE = [
    "portal.site.metrics.observe",
    "django.middleware.security.SecurityMiddleware",
    "csp.middleware.CSPMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "portal.site.forms.once.Once",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "portal.site.visible_controls.middleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "portal.audit.log.remember_request",
    "portal.site.forms.lapse.KeepLapsed",
    "portal.people.middleware.SignInToRead",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "portal.site.intake.middleware.admit",
    "portal.site.throttle.Throttle",
]
CSRF_FAILURE_VIEW = "portal.site.forms.lapse.csrf_failure"
ROOT_URLCONF = "portal.site.urls"

# A wheel carries the top-level templates folder inside the `portal` package.
_package = Path(__file__).resolve().parents[1]
_templates = _package / "templates" if (_package / "templates").is_dir() else _package.parent / "templates"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_templates],
        "APP_DIRS": True,
        "OPTIONS": {
            "builtins": ["portal.core.formats", "portal.core.terms", "portal.site.forms.stamp"],
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "portal.pages.context_processors.abilities",
                "portal.pages.context_processors.unread",
            ],
        },
    }
]
FORM_RENDERER = "portal.core.forms.Renderer"
STATIC_URL = "static/"
STATICFILES_DIRS = [_templates / "static"]
WHITENOISE_USE_FINDERS = True

DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": HOME / DATABASE,
        # Writers queue up at BEGIN, where waiting is possible, and readers never wait.
        "OPTIONS": {"transaction_mode": "IMMEDIATE", "timeout": 20, "init_command": "PRAGMA journal_mode=WAL"},
    }
}
if _database_url := os.environ.get("HEADROOM_DATABASE_URL"):
    try:
        _database = dj_database_url.parse(_database_url.strip(), conn_max_age=60, conn_health_checks=True)
    except ValueError:
        raise SystemExit(
            "HEADROOM_DATABASE_URL must look like postgres://user:password@host/name. "
            "Percent-encode any of @ / : # ? in the password."
        ) from None
    if _database["ENGINE"].endswith("postgresql"):  # Without timeouts, a lost server holds threads for minutes.
        _database["OPTIONS"] = {"connect_timeout": 5, "tcp_user_timeout": 30_000, **_database.get("OPTIONS", {})}
    DATABASES["default"] = dict(_database)
if str(DATABASES["default"]["ENGINE"]).endswith("sqlite3"):  # SQLite gives its -wal and -shm files the same mode.
    private_file(Path(str(DATABASES["default"]["NAME"])).absolute())
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

# Whoever can write to a broker can start its tasks, so these do not use the one that runners are given.
if CELERY_BROKER_URL := os.environ.get("HEADROOM_TASKS_BROKER_URL", "").strip():
    _server = urlsplit(CELERY_BROKER_URL).netloc  # One login to Redis opens all its numbered databases.
    if _server and _server == urlsplit(os.environ.get("HEADROOM_BROKER_URL", "").strip()).netloc:
        raise SystemExit("HEADROOM_TASKS_BROKER_URL must be a broker that runners cannot reach, or be left unset.")
    CELERY_BROKER_TRANSPORT_OPTIONS = dict(protocol.BROKER_TIMEOUTS)
else:
    CELERY_BROKER_URL, CELERY_BROKER_TRANSPORT = folder_broker.URL, folder_broker.TRANSPORT
    CELERY_BROKER_TRANSPORT_OPTIONS = folder_broker.options(HOME / "tasks")
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_TASK_DEFAULT_QUEUE = "portal"
CELERY_TASK_IGNORE_RESULT = True
CELERY_TASK_ANNOTATIONS = {"*": {"throws": (OperationalError, InterfaceError)}}  # An outage is logged in one line.
CELERY_RESULT_EXPIRES = None
CELERY_WORKER_POOL, CELERY_WORKER_CONCURRENCY = "threads", 16  # The tasks wait for other servers and processes.
CELERY_WORKER_CANCEL_LONG_RUNNING_TASKS_ON_CONNECTION_LOSS = True
CELERY_BEAT_SCHEDULER = "portal.site.beat:Scheduler"
TICK_SECONDS = 2
CELERY_BEAT_SCHEDULE = {
    "sweep jobs": {"task": "portal.site.tasks.sweep_jobs", "schedule": TICK_SECONDS},
    "send e-mail and webhooks": {"task": "portal.notifications.tasks.send_due", "schedule": TICK_SECONDS},
    "read profiles": {"task": "portal.profiles.tasks.read_next", "schedule": TICK_SECONDS},
    "remove expired forms": {"task": "portal.site.tasks.remove_expired_forms", "schedule": 600},
    "remove abandoned uploads": {"task": "portal.profiles.tasks.remove_abandoned_uploads", "schedule": 600},
}

LOGIN_URL = "login"
LOGIN_REDIRECT_URL = LOGOUT_REDIRECT_URL = "reviews"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator"},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]

# If neither holds, only requests from this machine read without an account: see portal/people/reach.py.
_reading = _choice("HEADROOM_READING", "auto", "open", "private")
IS_OPEN = _reading == "open"
IS_PRIVATE = _reading == "private" or (not IS_OPEN and bool(PUBLIC_URL or PROXY or _words("HEADROOM_HOSTS")))

OIDC_ISSUER = os.environ.get("HEADROOM_OIDC_ISSUER", "")
OIDC_CLIENT_ID = os.environ.get("HEADROOM_OIDC_CLIENT_ID", "")
OIDC_CLIENT_SECRET = os.environ.get("HEADROOM_OIDC_CLIENT_SECRET", "")
OIDC_ROLE = _choice("HEADROOM_OIDC_ROLE", "reader", "submitter", "reviewer")
OIDC_DOMAINS = [domain.lower().removeprefix("@") for domain in _words("HEADROOM_OIDC_DOMAINS")]

CONTENT_SECURITY_POLICY = csp.policy(OIDC_ISSUER)
SUBMISSIONS_AN_HOUR = _number("HEADROOM_SUBMISSIONS_AN_HOUR", 300)

_security = _choice("HEADROOM_SMTP_SECURITY", "starttls", "tls", "none")
EMAIL_BACKEND = "portal.notifications.smtp.EmailBackend"
EMAIL_HOST = os.environ.get("HEADROOM_SMTP_HOST", "")
EMAIL_PORT = _number("HEADROOM_SMTP_PORT", {"starttls": 587, "tls": 465, "none": 25}[_security])
EMAIL_USE_TLS, EMAIL_USE_SSL = _security == "starttls", _security == "tls"
EMAIL_HOST_USER = os.environ.get("HEADROOM_SMTP_USER", "")
EMAIL_HOST_PASSWORD = os.environ.get("HEADROOM_SMTP_PASSWORD", "")
EMAIL_TIMEOUT = 10
DEFAULT_FROM_EMAIL = os.environ.get("HEADROOM_SMTP_FROM") or "Headroom <headroom@localhost>"

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [
        "portal.api.access.PersonalToken",
        "rest_framework.authentication.SessionAuthentication",
    ],
    "DEFAULT_PERMISSION_CLASSES": ["portal.api.access.ReadsOrIsSignedIn"],
    "DEFAULT_PARSER_CLASSES": ["rest_framework.parsers.JSONParser"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_PAGINATION_CLASS": "portal.api.pagination.Pages",
    "DEFAULT_SCHEMA_CLASS": "portal.api.schema.Schema",
    "DEFAULT_METADATA_CLASS": None,
    "EXCEPTION_HANDLER": "portal.api.errors.handle",
    "UNICODE_JSON": False,  # An error may quote input that UTF-8 cannot encode.
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Headroom",
    "VERSION": "1",
    "DESCRIPTION": "Search past rejections, submit a kernel, wait for its run, and read why it failed.",
    "OAS_VERSION": "3.1.0",
    "SCHEMA_PATH_PREFIX": "/api/v1",
    "SERVE_INCLUDE_SCHEMA": False,
    "SERVE_PERMISSIONS": ["portal.api.access.ReadsOrIsSignedIn"],
    "POSTPROCESSING_HOOKS": [],  # Leaves each list of choices in its field.
    "ENUM_GENERATE_CHOICE_DESCRIPTION": False,
}

# Above the limit on a submission, so that one slightly too large gets a message on the form.
DATA_UPLOAD_MAX_MEMORY_SIZE = FILE_UPLOAD_MAX_MEMORY_SIZE = 8 * 2**20
FILE_UPLOAD_PERMISSIONS, FILE_UPLOAD_DIRECTORY_PERMISSIONS = 0o600, 0o700

TIME_ZONE = "UTC"
USE_I18N = False

LOGGING = logs.configuration(
    {
        "django.request": "ERROR",
        "django.security": "CRITICAL",  # It logs a bad request with a traceback. The view for status 400 logs a line.
        "django.security.csrf": "WARNING",
        "waitress.queue": "ERROR",
    }
)
