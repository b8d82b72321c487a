"""Builds variants of the stand-in releases, and runs them through acquire and prepare."""

from functools import cache

from opjoule.common.files import sha256_file
from opjoule.datasets.acquire import acquire, standin_files
from opjoule.datasets.archives import write_archive
from opjoule.datasets.prepare import prepare
from opjoule.datasets.settings import DataSettings

SMALLEST = {"cifar10": 50, "speech_commands": 24, "vww": 16, "toycar": 8}


@cache
def _files(task, seed):
    files = standin_files(task, SMALLEST[task], seed)
    return {name.removeprefix("./"): content for name, content in files}


def files_of(task, seed=0):
    """A small release as {path: content}, without the stand-in mark."""
    return dict(_files(task, seed))


def archive_of(path, files):
    path.parent.mkdir(parents=True, exist_ok=True)
    write_archive(path, files.items())
    return path


def tree_of(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def acquired(root, task, source, seed=0, earlier=None, **settings):
    source = [str(path) for path in source] if isinstance(source, list) else str(source)
    parsed = DataSettings.parse({task: {"source": source, **settings}}, "params.yaml")
    return acquire(task, parsed, seed, root / "data" / task, root / ".work", root, earlier)


def prepared(root, task, seed=0, **settings):
    out = root / "prepared" / task
    prepare(task, DataSettings.parse({task: settings}, "test"), seed, root / "data" / task, out)
    return out


def prepared_from(root, task, files, seed=0, **settings):
    archive_of(root / "data" / task / "release.zip", files)
    return prepared(root, task, seed, **settings)


def hashes(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): sha256_file(path) for path in files}
