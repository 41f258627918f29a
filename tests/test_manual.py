"""The manual's Python examples run as they stand, and all that it points to exists."""

import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

from support.releases import RELEASES, unpack
from uncloak.tasks.registry.relocate import relocate_store
from uncloak.warehouse.home import Home

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

_BLOCK = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.DOTALL | re.MULTILINE)
_LINK = re.compile(r"\]\(([^)\s]+)\)")
_SOURCE_PATH = re.compile(
    r"\b(?<!/)(?:benchmarks|features|flows|lexicon_builder|models|tasks|tests|warehouse)/[\w/.*]+"
)


def examples():
    """Each Python block. Blank lines before it keep its line numbers, so that a traceback points into the page."""
    for page in PAGES:
        text = page.read_text("utf-8")
        for block in _BLOCK.finditer(text):
            indent, language, code = block.groups()
            if language == "python":
                line = text.count("\n", 0, block.start()) + 1
                code = re.sub(f"(?m)^{indent}", "", code)
                yield pytest.param(page, "\n" * line + code, id=f"{page.name}:{line}")


def prose(page):
    return _BLOCK.sub("", page.read_text("utf-8"))


def anchors(page):
    """The anchors that GitHub gives a page's headings."""
    headings = re.findall(r"(?m)^#+ (.+)", prose(page))
    return {re.sub(r"[^\w -]", "", _LINK.sub("", heading)).lower().replace(" ", "-") for heading in headings}


@pytest.fixture(scope="module")
def readers_folder(tmp_path_factory):
    """A user's `~`. In the default place it has a home with scored posts and registered models."""
    folder = tmp_path_factory.mktemp("reader")
    relocate_store(Home(unpack(RELEASES[-1], folder / ".local/share/uncloak")))
    return folder


@pytest.mark.parametrize(("page", "code"), list(examples()))
def test_a_python_example_runs(page, code, readers_folder, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(readers_folder))
    monkeypatch.delenv("UNCLOAK_HOME")
    monkeypatch.delenv("XDG_DATA_HOME", raising=False)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "")  # An example may set it.
    monkeypatch.setenv("UNCLOAK_PRECISION", "fp32")  # Spares compiling the int8 kernels.
    monkeypatch.chdir(tmp_path)
    exec(compile(code, page, "exec"), {"__name__": "__main__"})


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_every_relative_link_resolves(page):
    def resolves(link):
        target = page.parent / unquote(link.path) if link.path else page
        return target.exists() and (not link.fragment or unquote(link.fragment) in anchors(target))

    links = map(urlsplit, _LINK.findall(re.sub(r"`[^`]*`", "", prose(page))))
    assert [link.geturl() for link in links if not link.scheme and not resolves(link)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_source_file_that_is_named_exists(page):
    paths = [path for code in re.findall(r"`([^`]+)`", prose(page)) for path in _SOURCE_PATH.findall(code)]
    assert [path for path in paths if not any(ROOT.glob(path.replace("LANG", "*")))] == []


def test_the_map_of_the_home_has_every_place():
    section = prose(ROOT / "docs/architecture.md").split("\n## The home\n")[1].split("\n## ")[0]
    assert set(Home(Path()).places().values()) <= set(map(Path, re.findall(r"`([^`]+)`", section)))
