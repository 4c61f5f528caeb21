"""Chooses the environment in which a kernel is checked."""

from collections.abc import Iterator

from kernels.source import FOLDER, Package
from kernels.submission import Submission
from runner.engine.environment import Environment
from runner.engine.installed import ADDABLE
from runner.export.runtime.importing import describe_difference
from runner.source import environments
from runner.system.errors import CannotJudge


def environment_for(submission: Submission) -> Environment | None:
    """Return the environment that the submission names, or else the first that has its compiled packages.

    None stands for Headroom's own. Raises CannotJudge, with what is lacking, if this machine has none that will do.
    """
    name = submission.manifest.source.environment
    compiled = _compiled(submission)
    if not (name or compiled):
        return None
    own, defined = environments.own(), environments.defined()
    if name and name not in defined:
        raise CannotJudge(f"Waits for a runner that has the environment {name}. Add it with: {_command(name)}")
    candidates = {f"the environment {each}": defined[each] for each in ([name] if name else defined)}
    problems = []
    for label, environment in (candidates if name else {"Headroom's environment": own, **candidates}).items():
        if not (problem := next(_differences(submission, environment), "")):
            return None if environment is own else environments.for_checks(environment)
        problems.append(f"In {label}, {problem}.")
    raise CannotJudge(
        f"Waits for a runner that has {', '.join(map(str, compiled))} as it was submitted, since compiled code does "
        f"not travel. {' '.join(problems)} Add an environment with: {_command(name or 'NAME')}"
    )


def require_in_engine(submission: Submission, engine: str) -> None:
    """Raise CannotJudge unless the engine that would serve the kernel has its compiled packages."""
    if _compiled(submission):
        environment = environments.defined().get(engine) if engine in ADDABLE else environments.own()
        for problem in _differences(submission, environment) if environment else ():
            raise CannotJudge(f"The kernel is served in the environment of {engine}, where {problem}.")


def _compiled(submission: Submission) -> list[Package]:
    return submission.origin.compiled if submission.origin else []


def _differences(submission: Submission, environment: Environment) -> Iterator[str]:
    packages = _compiled(submission)
    installed = environment.locate([each.name for each in packages]) if packages else {}
    for package in packages:
        found, folder = installed.get(package.name), f"{FOLDER}/{package.name}/"
        texts = {name.removeprefix(folder): text for name, text in submission.files.items() if name.startswith(folder)}
        version, places = (found.version, [root / package.name for root in found.roots]) if found else ("", [])
        if problem := describe_difference(package.name, package.version, texts, version, places):
            yield problem


def _command(name: str) -> str:
    return f"headroom environment add {name} --python PATH"
