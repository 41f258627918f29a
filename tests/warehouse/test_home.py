import os
import re
import stat
from pathlib import Path

import pytest

from support.stored import deliver, no_grace  # noqa: F401
from uncloak.warehouse.settings import Settings

OTHER_GROUP = 4242 if os.geteuid() == 0 else next((gid for gid in os.getgroups() if gid != os.getegid()), None)
needs_a_group = pytest.mark.skipif(OTHER_GROUP is None, reason="The user is in one group only.")


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_a_new_home_is_private_and_reading_creates_none(settings, warehouse):
    assert not settings.home.root.exists()
    with warehouse.lock():
        assert mode(settings.home.root) == 0o700


@pytest.mark.parametrize(
    ("before", "group", "after"),
    [
        (0o755, -1, 0o700),
        (0o775, -1, 0o700),
        (0o750, -1, 0o750),
        (0o2775, -1, 0o2770),
        (0o1777, -1, 0o1777),
        pytest.param(0o755, OTHER_GROUP, 0o750, marks=needs_a_group),
    ],
)
def test_an_existing_home_is_closed_to_others_but_not_to_its_chosen_group(settings, before, group, after):
    home = settings.home
    home.warehouse.mkdir(parents=True)
    os.chown(home.root, -1, group)
    home.root.chmod(before)
    home.warehouse.chmod(0o755)
    Settings.from_env()
    assert mode(home.root) == after
    assert mode(home.warehouse) & 0o777 == (0o700 if after & 0o007 else 0o755)


@needs_a_group
def test_shared_tables_stay_shared_under_any_umask_and_the_rest_stays_closed(settings, warehouse, tmp_path):
    home = settings.home
    for folder, shared in ((home.root, 0o710), (home.warehouse, 0o750)):
        folder.mkdir()
        os.chown(folder, -1, OTHER_GROUP)
        folder.chmod(shared)
    home.inbox.mkdir(0o755)
    umask = os.umask(0o077)
    try:
        deliver(warehouse, tmp_path / "a.csv", "id,text\n1,a\n2,b\n")
        with warehouse.lock():
            warehouse.delete("posts", lambda posts: posts.filter(post_id="1"))
    finally:
        os.umask(umask)
    found = {(path.is_dir(), mode(path), path.stat().st_gid) for path in home.warehouse.rglob("*")}
    assert found == {(True, 0o750, OTHER_GROUP), (False, 0o640, OTHER_GROUP)}
    assert {mode(place) for place in home.root.iterdir() if place != home.warehouse} == {0o700}


def test_no_code_makes_up_a_place_of_its_own():
    repository = Path(__file__).parents[2]
    packages = ("flows", "tasks", "features", "models", "lexicon_builder", "warehouse")
    files = [file for package in packages for file in (repository / package).rglob("*.py")]
    assert len(files) > 100
    assert [file for file in files if re.search(r"home\.root( /|\.joinpath)|dir=\S*home\.root", file.read_text())] == []
