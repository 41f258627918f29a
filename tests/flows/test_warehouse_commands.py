"""`status`, `sql` and `forget`, run as a user would on the home of an earlier release."""

import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest

from support.releases import recorded, unpack


@pytest.fixture
def uncloak(environment, settings):
    unpack("0.3.1", settings.home.root).chmod(0o755)
    command = Path(sys.executable).with_name("uncloak")
    return lambda *arguments: subprocess.run([command, *arguments], env=environment, capture_output=True, text=True)


def test_a_saved_view_loses_a_forgotten_post_and_never_counts_a_copy(uncloak, warehouse):
    view = uncloak("sql").stdout
    posts = {(post["source"], post["post_id"]) for post in recorded("0.3.1")["verdicts"]}
    query = f"{view} SELECT source, post_id FROM verdicts WHERE author IS NULL"
    assert sorted(duckdb.connect().execute(query).fetchall()) == sorted(posts)
    for file in list((warehouse.root / "posts").iterdir()):
        shutil.copy(file, file.with_stem(f"{file.stem} copy"))

    done = uncloak("forget", "f18")
    assert (done.returncode, done.stdout.splitlines()[0]) == (0, "Forgot 1 posts.")
    assert sorted(duckdb.connect().execute(query).fetchall()) == sorted(posts - {("default", "f18")})

    missed = uncloak("forget", "f17", "--source", "twitter")
    assert missed.returncode == 1
    assert "Error: twitter f17 is not stored, but that id is, under default" in missed.stderr


def test_status_names_a_damaged_file_and_closes_the_home(uncloak, warehouse):
    (empty := warehouse.root / "nights" / "empty.parquet").touch()
    checked = uncloak("status", "--check")
    assert checked.returncode == 1
    assert f"Stray or damaged files: 1, such as {empty}." in checked.stderr
    assert "zh-hate/" in checked.stdout
    assert warehouse.home.root.stat().st_mode & 0o777 == 0o700
