"""Lists the Python environments that a runner's owner has defined."""

import site
import sys
from pathlib import Path

from pydantic import ValidationError

from runner.engine.environment import Environment, import_path
from runner.engine.installed import added_builds, installer
from runner.system.home import home, private_folder

_NEEDED_BY_THE_CHECKS = ("torch", "numpy", "pydantic", "psutil", "yaml", "safetensors")


def for_checks(environment: Environment) -> Environment:
    """Return it with its folders, or raise InfrastructureError if kernels cannot be checked in it."""
    _, visible = environment.require(*_NEEDED_BY_THE_CHECKS)
    return environment.model_copy(update={"visible": visible})


def own() -> Environment:
    """Return the environment that Headroom itself runs in."""
    users = [Path(each) for each in sys.path if each == site.getusersitepackages()]  # It is asked under another HOME.
    return Environment(python=Path(sys.executable), python_path=[*import_path(), *users])


def defined() -> dict[str, Environment]:
    """Return the owner's environments by name. Each engine that was added is one, under the engine's name."""
    found = {}
    for name in added_builds():
        python, python_path = installer(name).interpreter()
        found[name] = Environment(python=python, python_path=python_path)
    for path in sorted(_folder().glob("*.json")):
        try:
            found[path.stem] = Environment.model_validate_json(path.read_bytes())
        except (OSError, ValidationError):
            continue  # A job that needs it says that it is missing, and how to add it.
    return found


def add(name: str, environment: Environment) -> None:
    """Try an environment and record it. If it cannot be used, raise InfrastructureError and change nothing."""
    for_checks(environment)
    private_folder(_folder().name)
    (_folder() / f"{name}.json").write_text(environment.model_dump_json(indent=1), encoding="utf-8")


def remove(name: str) -> None:
    """Forget an environment. Raises FileNotFoundError if there is none of that name."""
    (_folder() / f"{name}.json").unlink()


def _folder() -> Path:
    return home() / "environments"
