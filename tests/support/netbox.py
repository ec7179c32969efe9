"""A real NetBox on loopback, with PostgreSQL and Redis from conda-forge.

The first start installs and migrates it, which takes about ten minutes. It is kept in the temporary directory.
"""

import os
import secrets
import shutil
import subprocess
import tempfile
import urllib.error
import urllib.request
from pathlib import Path

from tests.support.control_plane import free_port, until

VERSION = "4.7.3"
HOME = Path(tempfile.gettempdir()) / f"kubenear-netbox-{VERSION}"
_MAKE_TOKEN = """
from users.models import Token, User
token = Token(user=User.objects.get_or_create(username="tester", is_superuser=True)[0])
token.save()
print(f"nbt_{token.key}.{token.token}")
"""


def _run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert not done.returncode, (done.stdout + done.stderr)[-3000:]
    return done.stdout


class NetBox:
    """Each start has a fresh copy of the migrated database."""

    def __enter__(self):
        self._bin, self._processes = HOME / "programs/bin", []
        # PostgreSQL refuses to run as root.
        self._owner = {"user": "nobody", "cwd": HOME} if os.geteuid() == 0 else {}
        self._environment = os.environ | {"NETBOX_ROOT": str(HOME), "PYTHONDONTWRITEBYTECODE": "", "PYTHONPATH": ""}
        try:
            self._install()
            self._start_stores()
            if not (HOME / "migrated").exists():
                self._sql("DROP DATABASE IF EXISTS migrated", "CREATE DATABASE migrated")
                self._configure("migrated")
                self._manage("migrate")
                (HOME / "migrated").touch()
            self._sql("DROP DATABASE IF EXISTS netbox", "CREATE DATABASE netbox TEMPLATE migrated")
            self._configure("netbox")
            self.token = self._manage("shell", "-c", _MAKE_TOKEN).split()[-1]
            self.url = f"http://127.0.0.1:{free_port()}"
            self._start("netbox", "runserver", "--noreload", self.url.removeprefix("http://"), env=self._environment)
            until(self._answers, "NetBox", 180)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for process in reversed(self._processes):
            process.terminate()
            process.wait()

    def _install(self):
        if not (self._bin / "netbox").exists():
            packages = "python=3.12", "pip", "postgresql=18", "redis-server=8"
            _run("micromamba", "create", "-y", "-q", "-p", self._bin.parent, "-c", "conda-forge", *packages)
            path = f"{self._bin}{os.pathsep}{os.environ['PATH']}"
            _run(
                self._bin / "python",
                "-m",
                "pip",
                "install",
                "-q",
                f"netbox=={VERSION}",
                env=self._environment | {"PATH": path},
            )
        if not (HOME / "data/PG_VERSION").exists():
            (HOME / "data").mkdir(exist_ok=True)
            if self._owner:
                shutil.chown(HOME / "data", self._owner["user"])
            _run(self._bin / "initdb", "-D", HOME / "data", "-U", "netbox", "-A", "trust", "-E", "UTF8", **self._owner)

    def _start(self, program, *arguments, **options):
        with (HOME / f"{program}.log").open("wb") as log:
            self._processes.append(
                subprocess.Popen([self._bin / program, *arguments], stdout=log, stderr=log, **options)
            )

    def _start_stores(self):
        self._postgres, self._redis = str(free_port()), str(free_port())
        self._start(
            "postgres", "-D", HOME / "data", "-h", "127.0.0.1", "-p", self._postgres, "-k", "", "-F", **self._owner
        )
        self._start("redis-server", "--bind", "127.0.0.1", "--port", self._redis, "--save", "", cwd=HOME)
        ready = self._bin / "pg_isready", "-q", "-h", "127.0.0.1", "-p", self._postgres
        until(lambda: subprocess.run(ready).returncode == 0, "PostgreSQL")

    def _sql(self, *statements):
        for statement in statements:
            _run(
                self._bin / "psql", "-h", "127.0.0.1", "-p", self._postgres, "-U", "netbox", "postgres", "-c", statement
            )

    def _configure(self, database):
        redis = {"HOST": "127.0.0.1", "PORT": int(self._redis)}
        settings = {
            "ALLOWED_HOSTS": ["127.0.0.1"],
            "DATABASES": {"default": {"NAME": database, "USER": "netbox", "HOST": "127.0.0.1", "PORT": self._postgres}},
            "REDIS": {"tasks": redis | {"DATABASE": 0}, "caching": redis | {"DATABASE": 1}},
            "SECRET_KEY": secrets.token_hex(32),
            "API_TOKEN_PEPPERS": {1: secrets.token_hex(32)},
            "MAX_PAGE_SIZE": 5,
            "ISOLATED_DEPLOYMENT": True,
            "CENSUS_REPORTING_ENABLED": False,
            "RELEASE_CHECK_URL": None,
            "COPILOT_ENABLED": False,
        }
        (HOME / "conf").mkdir(exist_ok=True)
        (HOME / "conf/configuration.py").write_text(
            "".join(f"{name} = {value!r}\n" for name, value in settings.items())
        )

    def _manage(self, *arguments):
        return _run(self._bin / "netbox", *arguments, env=self._environment)

    def _answers(self):
        try:
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{self.url}/api/status/").close()
        except urllib.error.HTTPError as error:
            error.close()
        except OSError:
            return False
        return True
