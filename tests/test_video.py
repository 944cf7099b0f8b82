import io
import itertools
import os
import signal
import threading
import time
from fractions import Fraction

import av
import numpy as np
import psutil
import pytest
from fastapi.testclient import TestClient
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from benchmarks import films
from crosslens.errors import ImageError
from crosslens.media import isolation, scenes
from crosslens.media.moments import Sampling, moments_at
from crosslens.search.match_rule import TEXT_AND_PICTURE, MatchRule
from crosslens.server.app import create_app
from crosslens.server.policy import Policy
from tests.conftest import by_id, ids, sql, start, wait_until
from tests.fakes import COLOURS, film, paint, shot


def colour_of(image):
    image = Image.open(io.BytesIO(image)) if isinstance(image, bytes) else image
    usual = np.median(np.asarray(image).reshape(-1, 3), axis=0)
    return min(COLOURS, key=lambda name: np.abs(usual - COLOURS[name]).sum())


def sampled(path):
    sampling = Sampling(str(path), at_least=32)
    return list(sampling), sampling.summary


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", {}),
        ("a.mp4", {"options": {"g": "20", "sc_threshold": "0"}}),
        ("a.mov", {"codec": "libx265", "options": {"g": "10"}}),
        ("a.mkv", {"codec": "libx265", "pixels": "yuv420p10le"}),
        ("a.webm", {"codec": "libvpx-vp9"}),
        ("a.mts", {"options": {"g": "15"}}),
        ("a.avi", {"codec": "mjpeg", "pixels": "yuvj420p"}),
        ("a.avi", {"codec": "mpeg4"}),
        ("a.mpg", {"codec": "mpeg2video", "rate": 25}),
        ("a.wmv", {"codec": "wmv2"}),
    ],
)
def test_each_scene_gives_a_moment_that_can_be_fetched_again(tmp_path, name, options):
    script = [("red", 3), ("green", 1.2), ("blue", 9), ("yellow", 2)]
    path = film(tmp_path / name, *script, **options)
    moments, summary = sampled(path)
    # At a keyframe a poor codec changes a still scene enough to give it a second moment.
    moments = [next(own) for _, own in itertools.groupby(moments, lambda one: colour_of(one.image))]
    assert [colour_of(one.image) for one in moments] == ["red", "green", "blue", "yellow"]
    assert np.searchsorted([3, 4.2, 13.2], [one.seconds for one in moments], "right").tolist() == [0, 1, 2, 3]
    assert (summary.width, summary.height, summary.metadata.problem) == (96, 64, "")
    assert summary.metadata.fields["duration"][0] == pytest.approx(15.2, abs=0.3)
    for wanted in (moments, moments[2:3]):
        again = moments_at(str(path), [one.seconds for one in wanted], at_least=32)
        assert [colour_of(one.image) for one in again] == [colour_of(one.image) for one in wanted]


def test_a_hit_is_the_video_at_its_best_moment(collection, photos, cli):
    film(photos / "trip.mp4", ("red", 3), ("yellow", 3), ("white", 3))
    collection.index(photos, encoder="patches")
    (hit,) = collection.search("yellow", matches=True)
    assert hit.id == "trip.mp4"
    assert 3 <= hit.segment["seconds"] < 6
    assert colour_of(collection.thumbnail(hit.key, seconds=hit.segment["seconds"])) == "yellow"
    assert colour_of(collection.thumbnail(hit.key)) == "red"
    assert collection.search(image=shot("white"))[0].segment["seconds"] >= 6
    assert collection.search(vector=np.eye(64)[3])[0].segment["seconds"] == hit.segment["seconds"]
    assert "trip.mp4 at 0:0" in cli("search", "yellow").stdout
    found = collection.search("videos of red")
    assert (ids(found), found.understood) == (["trip.mp4"], ["media=video"])
    assert collection.search("red video game").understood == []
    assert all("seconds" not in one.segment for one in collection.search("green") if one.id != "trip.mp4")


def test_each_moment_raises_the_gate_as_a_photo_does(collection, photos, monkeypatch):
    film(photos / "trip.mp4", ("red", 3), ("yellow", 3), ("white", 3))
    collection.index(photos, encoder="patches")
    pictures, gates, gate = len(list(collection.items())) + 2, set(), MatchRule.gate
    as_photos = TEXT_AND_PICTURE.gate(pictures)
    monkeypatch.setattr(MatchRule, "gate", lambda *both: gates.add(gate(*both)) or gate(*both))
    collection.search("yellow", mode="visual")
    assert gates == {as_photos}


def test_photos_come_first_and_a_video_is_decoded_once(collection, photos):
    film(photos / "a.mp4", ("yellow", 2), ("white", 2))
    assert collection.index(photos).encoded == 4
    key = collection.item("a.mp4").key
    assert key == 4
    collection.label(["a.mp4"], add=["trip"])
    (photos / "a.mp4").rename(photos / "z.mp4")
    (photos / "z.txt").write_text("the ferry")
    report = collection.index(photos)
    assert (report.renamed, report.encoded) == (1, 0)
    assert (collection.item("z.mp4").labels, collection.item("z.mp4").captions) == (["trip"], ["the ferry"])
    assert collection.reencode(encoder="other").unread == 0
    assert collection.search("white", mode="visual")[0].segment["seconds"] >= 2
    collection.remove(photos, force=True)
    assert sql(collection, "SELECT count(*) FROM segments") == [(0,)]


def test_videos_that_begin_alike_are_no_copies(collection, tmp_path):
    for name, second, length in (("a", "green", 2), ("b", "blue", 4), ("copy", "green", 2)):
        film(tmp_path / "films" / f"{name}.mp4", ("red", 3), (second, length))
    collection.index(tmp_path / "films")
    assert [sorted(ids(group)) for group in collection.duplicates()] == [["a.mp4", "copy.mp4"]]


def test_a_public_server_shows_moments_but_neither_the_file_nor_its_place(collection, photos):
    def tagged(container, stream):
        container.metadata.update(location="+38.7223-009.1393/", creation_time="2019-07-04T10:30:00Z")

    film(photos / "a.mp4", ("red", 2), ("yellow", 2), prepare=tagged)
    collection.index(photos)
    fields = collection.item("a.mp4").fields
    assert (fields["city"], fields["country"], fields["date"]) == ("Lisbon", "Portugal", "2019-07-04T10:30:00")
    private = TestClient(create_app(collection), "http://localhost")
    part = private.get("/api/items/4/original", headers={"range": "bytes=4-7"})
    assert (part.status_code, part.content, part.headers["content-type"]) == (206, b"ftyp", "video/mp4")
    public = TestClient(create_app(collection, Policy(public=True, source=str(photos))), "http://localhost")
    answer = public.get("/api/search", params={"q": "yellow"})
    preview = public.get("/api/items/4/thumbnail", params={"seconds": answer.json()["hits"][0]["segment"]["seconds"]})
    assert colour_of(preview.content) == "yellow"
    assert "Lisbon" not in answer.text
    assert public.get("/api/items/4/original").status_code == 404


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_rotation_is_applied(tmp_path, degrees):
    stored = shot("red")
    stored.paste(COLOURS["blue"], (0, 0, 48, 32))
    path = films.write(tmp_path / "a.mp4", [stored] * 5, prepare=lambda _, stream: stream.set_display_rotation(degrees))
    (moment,), summary = sampled(path)
    upright = stored.rotate(degrees, expand=True)
    assert (summary.width, summary.height) == upright.size
    assert np.abs(np.asarray(moment.image.resize((4, 4)), float) - np.asarray(upright.resize((4, 4)))).mean() < 15


@pytest.mark.parametrize(("transfer", "white"), [("smpte2084", 148), ("arib-std-b67", 191)])
def test_hdr_is_tone_mapped(tmp_path, transfer, white):
    """BT.2408 puts diffuse white at 58% of PQ's range, and at 75% of HLG's."""
    options = {"x265-params": f"log-level=none:transfer={transfer}:colorprim=bt2020"}
    images = [Image.new("RGB", (96, 64), (white,) * 3)] * 3
    (moment,), _ = sampled(films.write(tmp_path / "a.mp4", images, codec="libx265", options=options))
    assert 235 < min(moment.image.getpixel((9, 9))) < 255


def test_fades_black_and_repeats_are_left_out(tmp_path):
    red, blue, black = shot("red"), shot("blue"), Image.new("RGB", (96, 64))
    fade = [Image.blend(red, blue, step / 10) for step in range(10)]
    moments, _ = sampled(
        films.write(tmp_path / "a.mp4", [black] * 30 + [red] * 200 + fade + [blue] * 30 + [red] * 30, rate=10)
    )
    assert [colour_of(one.image) for one in moments] in (["red", "blue"], ["red", "red", "blue"])  # a fade's first step
    assert not [one for one in moments if 23.3 <= one.seconds < 24]
    assert len(sampled(films.write(tmp_path / "night.mp4", [black] * 30))[0]) == 1


def test_a_small_visitor_to_a_still_scene_gets_a_moment(tmp_path):
    lawn, visited = shot("green"), shot("green")
    visited.paste(COLOURS["white"], (60, 40, 66, 46))
    moments, _ = sampled(films.write(tmp_path / "a.mp4", [lawn] * 200 + [visited] * 10 + [lawn] * 100, rate=10))
    assert [20 <= one.seconds < 21 for one in moments] == [False, True]


@given(st.lists(st.tuples(st.integers(0, 255), st.floats(0.5, 3)), min_size=1, max_size=60), st.booleans())
def test_any_film_gets_ascending_moments_within_the_limit(steps, knows_length):
    times = np.cumsum([gap for _, gap in steps]).tolist()
    probes = [
        scenes.Probe.of(seconds, None, Image.new("RGB", (4, 4), (red, 255 - red, 0)))
        for (red, _), seconds in zip(steps, times, strict=True)
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scenes, "MAX_MOMENTS", 5)
        chosen = [probe.seconds for probe in scenes.chosen(probes, times[-1] * knows_length)]
    assert 1 <= len(chosen) <= 5
    assert chosen == sorted(set(chosen))


def test_damaged_files_are_reported_on_every_run(collection, photos):
    whole = film(photos / "whole.mkv", ("red", 5), ("green", 5), ("blue", 5), ("yellow", 5)).read_bytes()
    (photos / "cut.mkv").write_bytes(whole[: len(whole) // 2])
    (photos / "no-index.mp4").write_bytes(film(photos / "no-index.mp4", ("red", 5)).read_bytes()[:1500])
    (photos / "empty.mov").touch()
    (photos / "playlist.avi").write_text("ffconcat version 1.0\nfile whole.mkv\n")
    with av.open(photos / "sound.mp4", "w") as container:
        stream, silence = container.add_stream("aac", 8000), av.AudioFrame("fltp", "mono", 1024)
        silence.sample_rate = 8000
        silence.planes[0].update(bytes(4096))
        container.mux([*stream.encode(silence), *stream.encode()])
    for _ in range(2):
        reasons = {os.path.basename(one.path): one.reason[:13] for one in collection.index(photos).skipped}
        assert reasons == {
            "cut.mkv": "cut off after",
            "empty.mov": "the file is e",
            "no-index.mp4": "damaged, or n",
            "playlist.avi": "damaged, or n",
            "sound.mp4": "it has no vid",
        }
    assert set(by_id(collection)) == {"r.png", "g.png", "b.png", "whole.mkv", "cut.mkv"}


def test_mutated_videos_give_moments_or_a_reason(tmp_path):
    random, outcomes = np.random.default_rng(0), set()
    for name in ("a.mp4", "a.mkv", "a.avi", "a.mts"):
        whole = np.frombuffer(film(tmp_path / name, ("red", 2), ("blue", 2)).read_bytes(), np.uint8)
        for _ in range(25):
            mutated = whole.copy()
            mutated[random.integers(len(whole), size=30)] = random.integers(256, size=30)
            (tmp_path / name).write_bytes(mutated.tobytes())
            try:
                outcomes.add(bool(sampled(tmp_path / name)[0]))
            except ImageError as error:
                outcomes.add("crashed" if "its decoder" in str(error) else "refused")
    assert outcomes == {True, "refused"}


def test_a_film_over_the_limit_is_refused(tmp_path):
    with pytest.raises(ImageError, match="limit of 12 hours"):
        sampled(films.write(tmp_path / "a.mkv", [shot("red")] * 800, rate=Fraction(1, 60)))


def decoders(parent):
    return [child for child in psutil.Process(parent).children(recursive=True) if isolation.__name__ in child.cmdline()]


def hanging(heartbeat):
    yield os.getpid()
    time.sleep(60)


def slow(heartbeat):
    for _ in range(30):
        time.sleep(0.1)
        heartbeat()
    yield "done"


@pytest.mark.parametrize(("number", "reason"), [(signal.SIGSEGV, "crashed"), (signal.SIGSTOP, "hung for 5 seconds")])
def test_a_decoder_that_crashes_or_hangs_costs_only_its_file(collection, photos, monkeypatch, number, reason):
    for seed, name in enumerate(("a", "bad", "c")):
        film(photos / f"{name}.mp4", ("yellow", 2 + seed))
    send = isolation._Process.send

    def sabotaged(process, request):
        if request[1][0].endswith("bad.mp4"):
            process._process.send_signal(number)
        send(process, request)

    with monkeypatch.context() as patch:
        patch.setattr(isolation._Process, "send", sabotaged)
        patch.setattr(isolation, "SILENCE_SECONDS", 5 if number == signal.SIGSTOP else 30)
        report = collection.index(photos)
    assert report.added == 5
    assert [(os.path.basename(one.path), reason in one.reason) for one in report.skipped] == [("bad.mp4", True)]
    assert collection.index(photos).added == 1


def test_slow_work_is_no_hang_and_can_be_interrupted(monkeypatch):
    work = isolation.isolated(hanging)
    process = psutil.Process(next(work))
    threading.Timer(0.1, isolation.interrupt).start()
    with pytest.raises(ImageError, match="crashed"):
        next(work)
    wait_until(lambda: not process.is_running())
    assert list(isolation.isolated(slow)) == ["done"]
    monkeypatch.setattr(isolation, "SILENCE_SECONDS", 2)
    assert list(isolation.isolated(slow)) == ["done"]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_decoders_end_with_the_indexer(tmp_path, monkeypatch, number):
    random = np.random.default_rng(0)
    images = (
        Image.fromarray(random.integers(256, size=(4, 6, 3), dtype=np.uint8)).resize((96, 64)) for _ in range(400)
    )
    paint(tmp_path / "films" / "a.png", "red")
    films.write(tmp_path / "films" / "long.mp4", images, rate=1)
    monkeypatch.setenv("FAKE_ENCODER_DELAY", "1")
    # A shell's background job, which the tests may be, ignores SIGINT and passes that on.
    with start("index", tmp_path / "films", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as indexer:
        wait_until(lambda: decoders(indexer.pid))
        (decoder,) = decoders(indexer.pid)
        indexer.send_signal(number)
        indexer.communicate(timeout=15)
    wait_until(lambda: not decoder.is_running() or decoder.status() == psutil.STATUS_ZOMBIE, 10)


def test_real_videos(collection, data):
    report = collection.index(data / "formats/video")
    assert [os.path.basename(one.path) for one in report.skipped] == ["quicktime-jpeg.mov"]  # it only refers to others
    item = collection.item("quicktime-hvc1.mov")
    assert (report.added, item.width, item.height) == (5, 720, 1280)
    assert (item.fields["date"], item.fields["city"]) == ("2023-09-22T18:34:05", "Berlin")
    assert "city" not in collection.item("isom-avc1.mp4").fields  # it says 0, 0
