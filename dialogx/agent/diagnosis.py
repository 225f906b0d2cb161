"""What `dialogx doctor` checks."""

import platform
from collections.abc import Callable, Iterator
from importlib import metadata
from pathlib import Path

from dialogx.core.errors import DialogxError, first_line
from dialogx.db.database import Database, MissingDatabaseError

_RUNTIMES = ("onnxruntime", "onnxruntime-gpu")


def diagnose(db: str | None, model: Path | None, device: str) -> Iterator[tuple[bool, str, str]]:
    """For each subject: whether it is in order, its name, and what was found."""
    checks: dict[str, Callable[[], str]] = {
        "python": _python,
        "onnxruntime": _runtime,
        "cuda": lambda: _gpu("cuda"),
        "tensorrt": lambda: _gpu("tensorrt"),
        "export": _export_extra,
        "model": lambda: _model(model, device),
        "database": lambda: _database(db),
    }
    for subject, check in checks.items():
        try:
            yield True, subject, check()
        except DialogxError as error:
            yield False, subject, str(error)
        except ImportError as error:
            yield False, subject, f"{first_line(error)}. Install dialogx again."


def _versions(*packages: str) -> list[str]:
    found = (next(iter(metadata.distributions(name=package)), None) for package in packages)
    return [f"{each.name} {each.version}" for each in found if each]


def _python() -> str:
    packages = ", ".join(_versions("dialogx", "numpy", "sqlalchemy"))
    return f"{platform.python_version()}, {packages}"


def _runtime() -> str:
    installed = _versions(*_RUNTIMES)
    if len(installed) > 1:
        raise DialogxError(
            f"{' and '.join(installed)} overwrite each other's files. Run `pip uninstall "
            f"{' '.join(_RUNTIMES)}`, then `pip install onnxruntime-gpu`."
        )
    import onnxruntime

    return f"{''.join(installed)}, built with {', '.join(onnxruntime.get_available_providers())}"


def _gpu(device: str) -> str:
    """Whether it must work shows under "model", where the device that was asked for is used."""
    from dialogx.agent import nvidia

    if cause := nvidia.obstacle(device):
        release = nvidia.cuda_release()
        return f"not usable: {cause}" + (f"; onnxruntime needs CUDA {release}" if release else "")
    return nvidia.describe(device)


def _export_extra() -> str:
    found = _versions("torch", "transformers", "optimum-onnx")
    return ", ".join(found) if len(found) == 3 else "not installed; only export and train need it"


def _model(model: Path | None, device: str) -> str:
    from dialogx.agent.agent import Agent

    with Agent(":memory:", model, device) as agent:
        agent.reply("doctor", "Hello.", max_tokens=4)
    about = agent.manifest
    tracker = f"a tracker of {len(agent.tracker.slots)} slots" if agent.tracker else "no tracker"
    return (
        f"{about.sources['encoder']} and {about.sources['decoder']}, {tracker}, {about.precision}, "
        f"{about.fingerprint}; replied on {agent.device} ({agent.device_reason})"
    )


def _database(db: str | None) -> str:
    try:
        database = Database(db, read_only=True)
    except MissingDatabaseError as missing:
        return f"{missing.name} is not set up yet; the first chat does that"
    database.close()
    return database.name
