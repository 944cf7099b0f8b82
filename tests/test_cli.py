import json
import subprocess
import sys

import pytest

from tests.fakes import paint


def test_index_search_status_remove(cli, photos):
    assert "3 added" in cli("index", photos).stdout
    answer = cli("search", "green", "-k", 2, "--json")
    assert (answer["query_id"], len(answer["hits"])) == ("1", 2)
    assert answer["hits"][0].items() >= {"id": "g.png", "path": str(photos / "g.png"), "weak": False}.items()
    assert "No good match" in cli("search", "black").stderr
    assert cli("status", "--json").items() >= {"items": 3, "skipped": []}.items()
    assert cli("remove", photos, "--json") == {"removed": 3}


def test_many_queries_as_json_lines_and_as_a_trec_run(cli, photos, tmp_path):
    paint(photos / "12@N00 b%41.png", "yellow")
    cli("index", photos)
    (tmp_path / "q.tsv").write_text("\ufeffID\tQuery\r\nq1\tyellow\r\n\r\nq2\tblue\r\n")
    lines = cli("search", "--queries", tmp_path / "q.tsv", "--json").stdout.splitlines()
    assert [json.loads(line)["query_id"] for line in lines] == ["q1", "q2"]
    run = cli("search", "--queries", tmp_path / "q.tsv", "--trec", "-k", 1).stdout
    assert [line.split()[:4] for line in run.splitlines()] == [
        ["q1", "Q0", "12@N00%20b%2541.png", "1"],
        ["q2", "Q0", "b.png", "1"],
    ]


def test_control_characters_in_names_do_not_reach_the_terminal(cli, photos):
    paint(photos / "a\x1b[2J\nb.png", "yellow")
    cli("index", photos)
    assert cli("search", "yellow", "-k", 1).stdout.endswith("a\\x1b[2J\\nb.png\n")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["index", "{}/nowhere"], "no file or folder"),
        (["index", "{}/empty"], "no images"),
        (["index", "{}/notes.doc"], "Cannot index"),
        (["search", "--image", "{}/notes.doc"], "not an image"),
        (["search", "--target", "texts"], "nothing to rank"),
        (["search", "x", "-k", "0"], "not in the range"),
        (["search", "x", "-c", "{}/empty"], "no collection"),
        (["search", "--queries", "{}/nowhere"], "Cannot read"),
        (["remove", "nowhere"], "Its sources: photos"),
        (["export", "{}/photos/r.png"], "Parquet"),
    ],
)
def test_a_mistake_gives_one_line(cli, photos, tmp_path, arguments, cause):
    cli("index", photos)
    (tmp_path / "empty").mkdir()
    (tmp_path / "notes.doc").write_text("words")
    (line,) = cli(*(argument.format(tmp_path) for argument in arguments), ok=False).stderr.splitlines()
    assert cause in line
    assert cli("status", "--json")["items"] == 3


def test_help_loads_no_heavy_library():
    run = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "crosslens", "--help"], capture_output=True, text=True
    )
    loaded = {line.split("|")[-1].strip() for line in run.stderr.splitlines()}
    assert "click" in loaded
    assert loaded.isdisjoint({"numpy", "PIL", "openvino", "torch", "sqlite3"})
