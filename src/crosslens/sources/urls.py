"""The names of pictures on the web, and the local files that stand in for them."""

from collections import defaultdict
from collections.abc import Iterable
from urllib.parse import unquote

from crosslens.sources.finder import fold_name


def file_name_of(url: str) -> str:
    """Return the last part of a URL's path."""
    return unquote(_path(url).rpartition("/")[2]).replace("/", " ")


def local_stand_ins(urls: Iterable[str], files: Iterable[str]) -> dict[str, str]:
    """Pair URLs with the files that have their names.

    Many shops call every product's picture `main.jpg`. So a pair needs as many folders in common as it takes to tell
    both the file and the URL from their namesakes.
    """
    paths = {url: tuple(map(fold_name, _parts(url))) for url in urls}
    url_endings = _by_ending({path: path for path in paths.values()})
    file_endings = _by_ending({name: tuple(fold_name(name).split("/")) for name in files})
    found = {}
    for url, path in paths.items():
        for start in reversed(range(len(path))):
            ending = path[start:]
            names = file_endings.get(ending, [])
            if len(names) == 1 and len(url_endings[ending]) == 1:
                found[url] = names[0]
                break
    return found


def _path(url: str) -> str:
    return url.partition("#")[0].partition("?")[0].partition("://")[2].partition("/")[2]


def _parts(url: str) -> list[str]:
    return [unquote(part) for part in _path(url).split("/")]


def _by_ending[Name](paths: dict[Name, tuple[str, ...]]) -> dict[tuple[str, ...], list[Name]]:
    endings = defaultdict(list)
    for name, path in paths.items():
        for start in range(len(path)):
            endings[path[start:]].append(name)
    return endings
