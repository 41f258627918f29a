"""Labelled files, public corpora and word lists."""

import hashlib
import json
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from uncloak.lexicon_builder.build.merge_lists import listed_terms, merged_and_counted
from uncloak.warehouse.datasets import corpora, downloads
from uncloak.warehouse.datasets.own_file import read_labelled
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.inputs.recipe_sections import LexiconSettings
from uncloak.warehouse.licences import strictest
from uncloak.warehouse.records import Annotation, Example, Quad, Span


@pytest.fixture
def file(tmp_path):
    def write(content, name="data.csv"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content, "utf-8")
        return tmp_path / name

    return write


@pytest.mark.parametrize("spans", [[[3, 6]], ["ngu"], [{"start": 3, "end": 6, "text": "ngu"}]])
def test_three_spellings_of_a_span(file, spans):
    path = file(json.dumps({"text": "Đồ ngu nguy", "spans": spans, "split": "Dev"}), "data.jsonl")
    assert read_labelled(path, "spans") == [
        Example("Đồ ngu nguy", Annotation(1, (Span(3, 6, "ngu"),)), "own", "validation")
    ]


@pytest.mark.parametrize(
    ("kind", "content", "message"),
    [
        ("labels", "text,label\na,1\nb,maybe\n", "line 3: label is 'maybe'"),
        ("labels", "text,toxic\na,1\n", "label"),
        ("labels", "text,label,split\na,1,holdout\n", "split is 'holdout'"),
        ("spans", "text,label\na,1\n", "no spans column"),
        ("spans", 'text,spans\nq\u0301b,"[[0, 1]]"\n', "from its accent"),
        ("spans", 'text,spans\nab,"[[1, 3]]"\n', "does not lie in"),
        ("spans", 'text,spans\nab,"[0, 1]"\n', "neither a string nor"),
        ("spans", "text,spans,label\nab,,1\n", "say otherwise"),
        ("quads", 'text,quads\nab,"[{""argument"": ""c""}]"\n', "does not occur"),
        ("quads", 'text,quads\nab,"[{""argument"": ""a"", ""groups"": [""x""]}]"\n', "groups must be among"),
    ],
)
def test_a_bad_label_names_its_cause(file, kind, content, message):
    with pytest.raises(UncloakError, match=message):
        read_labelled(file(content), kind)


def test_vihos_lists_positions_not_ranges(file):
    ((_, gold),) = corpora._vihos(file(',content,index_spans\n0,ab cd ef,"[0, 1, 6, 7]"\n'))
    assert [span.text for span in gold.spans] == ["ab", "ef"]


def test_state_toxicn_keeps_odd_gold_and_picks_the_nearest_target(file):
    row = {
        "content": "他来了，他很好 414",
        "Q1 Target": "他",
        "Q1 Argument": "很好",
        "Q1 Group": "non-hate",
        "Q1 hateful": "non-hate",
    }
    row |= {"Q2 Target": "NULL", "Q2 Argument": 414, "Q2 Group": "Racism, Sexism ", "Q2 hateful": "hate"}
    row |= {"Q3 Target": "她", "Q3 Argument": "来了", "Q3 Group": "Region"}
    ((_, gold),) = corpora._state_toxicn(file(json.dumps([row])))
    assert gold.quads == (
        Quad(Span(4, 5, "他"), Span(5, 7, "很好"), (), False),
        Quad(None, Span(8, 11, "414"), ("Racism", "Sexism"), True),
        Quad(Span(-1, -1, "她"), Span(1, 3, "来了"), ("Region",), None),
    )


@pytest.fixture
def publish(file, tmp_path, monkeypatch):
    """Serves a stand-in for a public source from loopback."""
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    monkeypatch.setattr(downloads, "HOST", f"http://127.0.0.1:{server.server_port}")

    def publish(name, path, content):
        source = replace(downloads.SOURCES[name], files={path: hashlib.sha256(content.encode()).hexdigest()})
        monkeypatch.setitem(downloads.SOURCES, name, source)
        return file(content, f"{source.repository}/{source.commit}/{path}")

    yield publish
    server.shutdown()
    server.server_close()


def test_a_download_is_checked_and_kept(publish, settings):
    served = publish("cold", "a b.csv", "published")
    served.write_text("tampered")
    with pytest.raises(UncloakError, match="SHA-256"):
        downloads.fetch("cold", "a b.csv", settings)
    assert not list((settings.home.datasets / "cold").iterdir())
    served.unlink()
    with pytest.raises(UncloakError, match="Cannot download"):
        downloads.fetch("cold", "a b.csv", settings)
    served.write_text("published")
    downloads.fetch("cold", "a b.csv", settings)
    served.unlink()
    assert downloads.fetch("cold", "a b.csv", settings).read_text() == "published"


def test_a_local_folder_is_checked_too(publish, file, settings, tmp_path):
    publish("cold", "a.csv", "published")
    local = replace(settings, datasets=tmp_path / "local")
    with pytest.raises(UncloakError, match="UNCLOAK_DATASETS"):
        downloads.fetch("cold", "a.csv", local)
    file("edited", "local/cold/a.csv")
    with pytest.raises(UncloakError, match="SHA-256"):
        downloads.fetch("cold", "a.csv", local)
    assert file("published", "local/cold/a.csv") == downloads.fetch("cold", "a.csv", local)


def test_lists_merge_and_non_commercial_ones_need_consent(publish, file, settings):
    terms = [{"term": term, "category": "Racism, Sexism", "definition": "释义"} for term in ("ＸＹ", "同志")]
    publish("state-toxicn", "data/annotated lexicon.json", json.dumps({"terms": terms}))
    wanted = LexiconSettings(lists=("state-toxicn",), files=(str(file("Term;Category\nxY;region\n")),))
    train = [Example("xy xy", Annotation(1), "own"), Example("XY", Annotation(0), "own")]

    def build(wanted, licence):
        (entry,) = merged_and_counted(listed_terms(wanted, "zh", licence, settings), train)
        assert (entry.term, entry.hateful_count, entry.total_count) == ("xy", 1, 2)
        return entry.categories, entry.definition, strictest([licence, entry.licence])

    assert build(wanted, "Apache-2.0") == (("Region",), None, "Apache-2.0")
    merged = ("Region", "Sexism", "Racism"), "释义"
    assert build(replace(wanted, non_commercial=True), "Apache-2.0") == (*merged, "CC-BY-NC-4.0")
    assert build(wanted, "CC-BY-NC-ND-4.0") == (*merged, "CC-BY-NC-ND-4.0")
