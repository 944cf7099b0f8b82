"""What an archive knows of its photos, and which of its parts wins."""

import json
import sqlite3
from contextlib import closing

import pytest
from fastapi.testclient import TestClient
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

from crosslens.errors import SourceError
from crosslens.media.dates import date_in_name
from crosslens.media.decode import read_metadata
from crosslens.media.gazetteer import names_at
from crosslens.media.xmp import read_xmp
from crosslens.server.app import create_app
from crosslens.server.policy import Policy
from crosslens.sources.sidecars import sidecar_metadata
from crosslens.sources.takeout import match_names
from tests.conftest import by_id, ids, sql
from tests.fakes import film, paint

LISBON, MADRID, MOUNTAIN_VIEW = (38.7223, -9.1393), (40.4168, -3.7038), (37.3861, -122.0839)
NAMESPACES = """xmlns:dc="http://purl.org/dc/elements/1.1/" xmlns:ps="http://ns.adobe.com/photoshop/1.0/"
 xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmlns:exif="http://ns.adobe.com/exif/1.0/"
 xmlns:lr="http://ns.adobe.com/lightroom/1.0/" xmlns:dk="http://www.digikam.org/ns/1.0/"
 xmlns:rs="http://www.metadataworkinggroup.com/schemas/regions/" xmlns:MPReg="http://ns.microsoft.com/photo/1.2/t/Region#"
 xmlns:ext="http://iptc.org/std/Iptc4xmpExt/2008-02-29/" xmlns:acd="http://ns.acdsee.com/regions/" """


def xmp(*parts, **properties):
    """`dc_title="a"` is an element, and `dc_subject=["a"]` a list."""
    for name, value in properties.items():
        tag = name.replace("_", ":")
        items = "".join(f"<rdf:li>{one}</rdf:li>" for one in value) if isinstance(value, list) else ""
        parts += (f"<{tag}>{f'<rdf:Bag>{items}</rdf:Bag>' if items else value}</{tag}>",)
    return f"""<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description {NAMESPACES}>{"".join(parts)}</rdf:Description></rdf:RDF></x:xmpmeta>"""


def photo(path, colour="red", *, at=None, taken=None, packet=""):
    exif = Image.Exif()
    exif[Base.Make], exif[Base.Model] = "Apple", "iPhone 15"
    if taken:
        exif.get_ifd(IFD.Exif)[Base.DateTimeOriginal] = taken
    if at:
        latitude, longitude = ((abs(one) // 1, abs(one) % 1 * 60, 0.0) for one in at)
        sides = {GPS.GPSLatitudeRef: "NS"[at[0] < 0], GPS.GPSLongitudeRef: "EW"[at[1] < 0]}
        exif.get_ifd(IFD.GPSInfo).update({GPS.GPSLatitude: latitude, GPS.GPSLongitude: longitude} | sides)
    return paint(path, colour, seed=sum(path.name.encode()), exif=exif, xmp=packet.encode())


def place_of(item):
    return [item.fields.get(name) for name in ("city", "region", "country")]


@pytest.mark.parametrize(
    ("stem", "date"),
    [
        ("IMG-20210614-WA0031", "2021-06-14"),
        ("Screenshot_20210902-081500", "2021-09-02T08:15:00"),
        ("PXL_20210614_153012345.MP", "2021-06-14T15:30:12"),
        ("IMG20210614153012", "2021-06-14T15:30:12"),
        ("20210614_153012(1)", "2021-06-14T15:30:12"),
        ("Screen Shot 2021-09-02 at 8.15.00\u202fPM", "2021-09-02T20:15:00"),
        ("WhatsApp Image 2021-06-14 at 12.01.02 AM", "2021-06-14T00:01:02"),
        ("photo_2021-06-14_15-30-12", "2021-06-14T15:30:12"),
        ("Wedding 1975-08-02 scan 3", "1975-08-02"),
        ("FB_IMG_1623684612345", "2021-06-14T15:30:12Z"),
        *((stem, None) for stem in ("20120304", "000020120304", "a3f20120304b9", "IMG_20211341", "2012030456_ab")),
        *((stem, None) for stem in ("IMG_2019", "sku-19450612", "2021-02-30", "2008_000123")),
    ],
)
def test_dates_in_names(stem, date):
    assert date_in_name(stem) == date


@pytest.mark.parametrize(
    ("position", "names"),
    [
        ((52.4596, 13.3218), ("Berlin", "Germany")),  # its nearest place is a district
        ((40.758, -73.9855), ("New York City", "United States")),
        ((48.8049, 2.1204), ("Versailles", "France")),
        ((-33.8568, 151.2153), ("Sydney", "Australia")),
        ((37.5665, 126.978), ("Seoul", "South Korea")),
        ((-16.5, -179.99), (None, "Fiji")),
        ((30, -40), (None, None)),
    ],
)
def test_positions_get_the_names_that_people_use(position, names):
    assert (names_at(*position).get("city"), names_at(*position).get("country")) == names


def test_places_and_dates_are_understood_but_a_towns_words_match_nothing(collection, tmp_path):
    photo(tmp_path / "a/wanted.jpg", "blue", at=LISBON, taken="2019:07:04 10:30:00")
    photo(tmp_path / "a/later.jpg", "blue", at=LISBON, taken="2021:07:04 10:30:00")
    photo(tmp_path / "a/undated.jpg", "blue", at=LISBON)
    photo(tmp_path / "a/undated-too.jpg", "green", at=LISBON)
    photo(tmp_path / "a/office.jpg", "blue", at=MOUNTAIN_VIEW, taken="2019:07:04 10:30:00")
    collection.index(tmp_path / "a")
    found = collection.search("blue in Portugal 2019")
    assert (ids(found), found.understood, found.undated) == (["wanted.jpg"], ["country=Portugal", "date=2019"], 2)
    assert found.hints == ["The date filter passed over 2 items that have no date. Without it, 1 of those would match."]
    assert collection.search(where="date!=2019").undated == 0
    for text in ("Mountain View", "blue in the USA", "california"):
        assert ids(collection.search(text, mode="keyword" if "blue" not in text else "hybrid")) == ["office.jpg"]
    assert [collection.search(word, mode="keyword").total for word in ("mountain", "apple")] == [0, 0]
    assert collection.search(where="camera=apple iphone 15").total == 5


def test_a_public_server_keeps_places_to_itself_unless_shown(collection, tmp_path):
    photo(tmp_path / "a/1.jpg", "blue", at=LISBON)
    photo(tmp_path / "a/2.jpg", "blue", at=MADRID)
    collection.index(tmp_path / "a")

    def client(*shown):
        policy = Policy(public=True, source=str(tmp_path / "a"), shown=shown)
        return TestClient(create_app(collection, policy), "http://localhost")

    hidden = client("captions", "keywords", "date")
    for route in ("search?q=blue in Portugal", "search?q=Portugol&explain=true", "complete?q=Port", "items"):
        assert not {"Portugal", "Lisbon", "38.7"} & set(hidden.get(f"/api/{route}").text.split('"'))
    assert hidden.get("/api/search?q=Portugal&mode=keyword").json()["total"] == 0
    assert {hidden.get(f"/api/search?{one}").status_code for one in ("where=latitude>39", "facet=city")} == {400}
    (hit,) = client("country").get("/api/search?q=blue in Portugal").json()["hits"]
    assert hit["fields"] == {"country": "Portugal"}


def test_one_order_of_precedence(collection, tmp_path):
    def said():
        collection.index(tmp_path / "a")
        item = collection.item("IMG_20010101.jpg")
        return item.fields["date"], item.captions, item.keywords

    path = photo(tmp_path / "a/IMG_20010101.jpg")
    assert said() == ("2001-01-01", [], [])
    photo(path, packet=xmp(ps_DateCreated="2002-02-02", dc_title="title", dc_description="file", dc_subject=["wrong"]))
    assert said() == ("2002-02-02", ["title", "file"], ["wrong"])
    takeout = {"description": "google", "people": [{"name": "Anna"}], "photoTakenTime": {"timestamp": "1046649600"}}
    path.with_suffix(".jpg.json").write_text(json.dumps(takeout))
    assert said() == ("2003-03-03T00:00:00", ["title", "google"], ["wrong", "Anna"])
    path.with_suffix(".xmp").write_text(xmp(ps_DateCreated="2004", dc_description="sidecar", dc_subject=["right"]))
    path.with_suffix(".txt").write_text("text")
    assert said() == ("2004-01-01", ["text", "title", "sidecar"], ["right", "Anna"])
    path.with_name("metadata.csv").write_text(f"file_name,date,caption\n{path.name},2005-05-05,table\n")
    assert said() == ("2005-05-05", ["table", "text", "title", "sidecar"], ["right", "Anna"])
    collection.update(path.name, fields={"date": "2006-06-06"}, captions=["edit"], keywords=[])
    assert said() == ("2006-06-06", ["edit"], [])


@pytest.mark.parametrize(
    ("packet", "sidecar", "place"),
    [
        ({"ps_City": "Alfama"}, {}, ["Alfama", "Lisbon", "Portugal"]),
        (
            {"ps_City": "Alfama"},
            {"exif_GPSLatitude": "38,43.34N", "exif_GPSLongitude": "9,8.36W"},
            ["Alfama", "Lisbon", "Portugal"],
        ),
        (
            {"ps_City": "Alfama"},
            {"exif_GPSLatitude": "40,25,0N", "exif_GPSLongitude": "3,42,14W"},
            ["Madrid", "Madrid", "Spain"],
        ),
        ({}, {"ps_City": "Porto"}, ["Porto", None, "Portugal"]),
        ({}, {"ps_City": "Madrid"}, ["Madrid", None, None]),
        ({}, {"ps_Country": "Spain"}, [None, None, "Spain"]),
    ],
)
def test_a_position_never_contradicts_a_corrected_place(collection, tmp_path, packet, sidecar, place):
    photo(tmp_path / "a/1.jpg", at=LISBON, packet=xmp(**packet)).with_suffix(".xmp").write_text(xmp(**sidecar))
    collection.index(tmp_path / "a")
    assert place_of(collection.item("1.jpg")) == place


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("start", ["", "\ufeff", '<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>'])
def test_xmp_in_every_encoding(encoding, start):
    assert read_xmp((start + xmp(dc_subject=["Zoë 海"]) + "\n").encode(encoding)).keywords == ["Zoë 海"]


@pytest.mark.parametrize(
    "packet",
    [
        xmp(ext_PersonInImage=["Anna"]),
        xmp(lr_hierarchicalSubject=["People|Family|Anna", "Places|Home"]),
        xmp(dk_TagsList=["People/Anna", "People/Unknown"]),
        xmp('<rdf:li rs:Name="Anna" rs:Type="Face"/><rdf:li><rs:Name>Rex</rs:Name><rs:Type>Pet</rs:Type></rdf:li>'),
        xmp('<rdf:li MPReg:PersonDisplayName="Anna"/>'),
        xmp(acd_Name="Anna"),
    ],
)
def test_people_as_each_tool_writes_them(packet):
    description = read_xmp(packet).description()
    assert description.fields == {"person": ["Anna"]}
    assert "Anna" in description.keywords


def test_softwares_words_are_not_the_owners():
    packet = xmp(
        dc_subject=["darktable", "format", "arw", "lake", "darktable|changed"],
        lr_hierarchicalSubject=["darktable|format|arw"],
        dk_TagsList=["_Digikam_Internal_Tags_/Color Label Red"],
        dc_description=["oznor", "Created with GIMP", "Made with love"],
        dc_title="IMG_1234.JPG",
        dc_creator=["Picasa", "Zoë"],
        xmp_Rating="0",
    )
    description = read_xmp(packet).description()
    assert (description.keywords, description.captions) == (["lake"], ["Made with love"])
    assert description.fields == {"creator": ["Zoë"]}


LONG = "screenshot_20220207_102421_com.example.android.app"


@pytest.mark.parametrize(
    ("name", "sidecar"),
    [
        ("a.jpg", "a.jpg.json"),
        ("a.jpg", "a.json"),
        ("a.jpg", "a.supplemental-metadata.json"),
        ("a.jpg", "a.jpg.supplemental-metadata.json"),
        ("a.jpg", "a.jpg.supplemental-me.json"),
        ("a.jpg", "a.jpg..json"),
        ("a(1).jpg", "a.jpg(1).json"),
        ("a(1).jpg", "a(1).jpg.json"),
        ("a(2).jpg", "a.jpg.supplemental-metadata(2).json"),
        ("a-edited.jpg", "a.jpg.suppl.json"),
        ("a-bearbeitet(1).jpg", "a.jpg(1).json"),
        (f"{LONG}.jpg", f"{LONG[:46]}.json"),
        (f"{LONG[:47]}(1).jpg", f"{LONG[:46]}(1).json"),
    ],
)
def test_takeouts_names(name, sidecar):
    assert match_names([name, "ab.jpg", "a(3).jpg"], {sidecar, "metadata.json"}) == {name: sidecar}


def test_a_cut_name_that_fits_two_photos_is_for_neither():
    assert match_names([f"{LONG}1.jpg", f"{LONG}2.jpg"], {f"{LONG[:46]}.json"}) == {}


def test_takeout_keeps_the_cameras_local_time_and_describes_a_live_photos_clip(collection, tmp_path):
    photo(tmp_path / "a/1.jpg", taken="2021:06:14 17:30:12")
    film(tmp_path / "a/1.mp4", ("red", 2))
    geo = {"geoData": {"latitude": 0.0, "longitude": 0.0}, "geoDataExif": {"latitude": 40.4168, "longitude": -3.7038}}
    record = {"title": "1.jpg", "photoTakenTime": {"timestamp": "1623684612"}, "favorited": True, **geo}
    (tmp_path / "a/1.jpg.supplemental-metadata.json").write_text(json.dumps(record))
    collection.index(tmp_path / "a")
    still, clip = collection.item("1.jpg"), collection.item("1.mp4")
    assert (still.fields["date"], still.fields["favorite"], still.captions) == ("2021-06-14T17:30:12", "yes", [])
    assert (clip.fields["date"], clip.fields["city"]) == ("2021-06-14T15:30:12", "Madrid")


JSON = st.recursive(
    st.none() | st.floats() | st.integers() | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["timestamp", "name", "latitude", "longitude"]), inner)
    ),
    max_leaves=4,
)


@given(st.dictionaries(st.sampled_from(["photoTakenTime", "geoData", "people", "description"]), JSON))
def test_any_json_is_read_or_refused(record):
    try:
        description = sidecar_metadata(json.dumps(record).encode(), ".json", "utf-8").description()
    except SourceError as error:
        assert "cannot be read" in str(error)
    else:
        assert json.loads(description.dumps(), parse_constant=pytest.fail) is not None


@pytest.mark.parametrize(("assets", "ending"), [("ZASSET", "FORFACE"), ("ZGENERICASSET", "")])
def test_a_photos_library(collection, tmp_path, assets, ending):
    library = tmp_path / "Pictures/Photos Library.photoslibrary"
    first, hidden = (f"{letter * 8}-0000-0000-0000-00000000000{letter}" for letter in "AB")
    for name in (f"originals/A/{first}", f"originals/B/{hidden}", f"resources/derivatives/A/{first}_1_105_c"):
        paint(library / f"{name}.jpeg", "red", seed=len(name))
    film(library / f"originals/A/{first}_3.mov", ("red", 2))
    (library / "database").mkdir()
    with closing(sqlite3.connect(library / "database/Photos.sqlite")) as database:
        database.executescript(f"""
            PRAGMA journal_mode = WAL;
            CREATE TABLE {assets}
                (Z_PK, ZFILENAME, ZHIDDEN, ZTRASHEDSTATE, ZFAVORITE, ZDATECREATED, ZLATITUDE, ZLONGITUDE);
            INSERT INTO {assets} VALUES (1, '{first}.jpeg', 0, 0, 1, 86400, 38.7223, -9.1393),
                (2, '{hidden}.jpeg', 1, 0, 0, NULL, -180, -180);
            CREATE TABLE ZADDITIONALASSETATTRIBUTES AS
                SELECT 7 Z_PK, 1 ZASSET, 3600 ZTIMEZONEOFFSET, 'Tram' ZTITLE, 4 ZASSETDESCRIPTION;
            CREATE TABLE ZASSETDESCRIPTION AS SELECT 4 Z_PK, 'Up the hill' ZLONGDESCRIPTION;
            CREATE TABLE Z_1KEYWORDS AS SELECT 7 Z_1ASSETATTRIBUTES, 5 Z_52KEYWORDS;
            CREATE TABLE ZKEYWORD AS SELECT 5 Z_PK, 'holiday' ZTITLE;
            CREATE TABLE ZDETECTEDFACE AS SELECT 1 ZASSET{ending}, 6 ZPERSON{ending};
            CREATE TABLE ZPERSON AS SELECT 6 Z_PK, 'Anna' ZFULLNAME;""")
        before = {path: path.stat().st_mtime_ns for path in library.rglob("*")}
        report = collection.index(tmp_path / "Pictures")
        assert {path: path.stat().st_mtime_ns for path in library.rglob("*")} == before
    (hit,) = collection.search("red")
    assert (hit.captions, hit.keywords) == (["Tram", "Up the hill"], ["holiday", "Anna"])
    assert (hit.fields["date"], hit.fields["city"], hit.path[-5:]) == ("2001-01-02T01:00:00", "Lisbon", ".jpeg")
    assert {(one.suffix, one.count) for one in report.passed_over} == {("folder", 1), (".jpeg", 1)}
    (library / "database/Photos.sqlite").write_text("damaged")
    with pytest.raises(SourceError, match="hidden album"):
        collection.index(tmp_path / "Pictures")
    assert (collection.status().items, collection.search("red")[0].captions) == (2, ["Tram", "Up the hill"])


def test_an_older_collection_gains_the_metadata_without_encoding(collection, tmp_path):
    photo(tmp_path / "a/1.jpg", at=LISBON)
    paint(tmp_path / "a/plain.png", "blue")
    collection.index(tmp_path / "a")
    sql(collection, "UPDATE assets SET embedded = '{}'")
    collection.label(list(by_id(collection)), add=["mine"])
    assert collection.item("1.jpg").fields == {}
    report = collection.index(tmp_path / "a")
    assert (report.updated, report.unchanged, report.encoded) == (1, 1, 0)
    assert place_of(collection.item("1.jpg")) == ["Lisbon", "Lisbon", "Portugal"]
    assert collection.index(tmp_path / "a").unchanged == 2


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("CRW.CRW", {"date": ["2018-01-01T13:03:32"], "camera": ["Canon EOS D30"]}),
        ("FujiFilm.raf", {"date": ["2007-05-22T13:58:30"]}),
        ("Panasonic.rw2", {"date": ["2008-08-06T15:21:56"]}),
        ("Photoshop.psd", {"creator": ["Phil Harvey"]}),
        ("iphone_15_pro.heic", {"city": ["Berlin"], "camera": ["Apple iPhone 15 Pro"]}),
        ("thompson-springs.jpg", {"city": ["Thompson Springs"], "region": ["Utah"]}),
        ("iptc-2021.jpg", {"rating": [1], "creator": ["Creator1 (ref2021.1)"]}),
    ],
)
def test_real_cameras_files(data, name, fields):
    assert fields.items() <= read_metadata(str(data / "formats/camera" / name)).description().fields.items()
