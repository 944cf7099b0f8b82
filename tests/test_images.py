import io
import os
import struct
import subprocess
import sys
import zlib

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image, ImageCms, ImageOps
from PIL.ExifTags import IFD, Base

from crosslens.errors import ImageError
from crosslens.media import opening
from crosslens.media.decode import decode
from crosslens.media.jpeg_xl import JpegXl
from tests.fakes import COLOURS, picture

pillow_heif.register_heif_opener()

XMP = """<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description xmlns:dc="http://purl.org/dc/elements/1.1/" xmlns:lr="http://ns.adobe.com/lightroom/1.0/"
 xmlns:ps="http://ns.adobe.com/photoshop/1.0/" ps:DateCreated="2019-07-04T10:30+02:00">
<dc:description><rdf:Alt><rdf:li xml:lang="x-default">Picnic in Zürich</rdf:li></rdf:Alt></dc:description>
<dc:subject><rdf:Bag><rdf:li>lake</rdf:li><rdf:li>Zürich</rdf:li></rdf:Bag></dc:subject>
<lr:hierarchicalSubject><rdf:Bag><rdf:li>Places|Zürich</rdf:li></rdf:Bag></lr:hierarchicalSubject>
</rdf:Description></rdf:RDF></x:xmpmeta>""".encode()


def saved(image, form, **options):
    file = io.BytesIO()
    image.save(file, form, **options)
    return file.getvalue()


def difference(source, expected):
    image = decode(source, at_least=32).image
    assert image.mode == "RGB"
    return np.abs(np.asarray(image.resize((8, 8)), float) - np.asarray(expected.resize((8, 8)))).mean()


@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_applied_exactly_once(form, orientation):
    stored = picture("red", "green", "blue", size=(96, 64))
    stored.paste("white", (0, 0, 96, 16))
    stored.getexif()[Base.Orientation] = orientation
    upright = ImageOps.exif_transpose(stored)
    file = saved(stored, form, exif=stored.getexif().tobytes())
    found = decode(file, at_least=32)
    assert (found.width, found.height) == upright.size
    assert difference(file, upright) < 8


def test_the_size_is_upright_even_if_the_small_image_is_square():
    stored = picture("red", size=(192, 191))
    stored.getexif()[Base.Orientation] = 6
    found = decode(saved(stored, "JPEG", exif=stored.getexif()), at_least=32)
    assert found.image.width == found.image.height
    assert (found.width, found.height) == (191, 192)
    assert Base.Orientation not in found.image.getexif()


@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP"])
def test_broken_exif_leaves_the_image_as_stored(form):
    stored = picture("red", "blue", size=(96, 64))
    assert difference(saved(stored, form, exif=b"Exif\0\0broken"), stored) < 8


@pytest.mark.parametrize(
    ("mode", "form"), [("CMYK", "JPEG"), ("CMYK", "TIFF"), ("P", "GIF"), ("P", "PNG"), ("RGB", "BMP")]
)
def test_colour_modes(mode, form):
    original = picture("red", "yellow")
    assert difference(saved(original.convert(mode), form), original) < 8


@pytest.mark.parametrize("form", ["PNG", "TIFF", "PPM"])
def test_sixteen_bits_are_scaled_not_clipped(form):
    grey = Image.fromarray(np.full((32, 32), 100 * 257, np.uint16))
    assert difference(saved(grey, form), Image.new("RGB", (8, 8), (100, 100, 100))) == 0


@pytest.mark.parametrize(("mode", "form"), [("RGBA", "PNG"), ("LA", "PNG"), ("RGBA", "WEBP"), ("RGBA", "GIF")])
def test_transparency_is_white(mode, form):
    assert difference(saved(Image.new(mode, (32, 32)), form), Image.new("RGB", (8, 8), "white")) == 0


def test_an_animation_gives_its_first_frame():
    file = saved(picture("red"), "GIF", save_all=True, append_images=[picture("blue")])
    assert difference(file, picture("red")) < 5


def test_a_colour_profile_is_applied():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    renamed = profile.replace("sRGB".encode("utf-16-be"), "swap".encode("utf-16-be"))
    red_for_blue = renamed.replace(b"rXYZ", b"____").replace(b"bXYZ", b"rXYZ").replace(b"____", b"bXYZ")
    assert difference(saved(picture("red"), "PNG", icc_profile=red_for_blue), picture("blue")) < 3
    assert difference(saved(picture("red"), "PNG", icc_profile=b"nonsense"), picture("red")) == 0


def test_raw_files_use_their_preview_and_orientation(tmp_path):
    shown = picture("red", "blue", size=(96, 64))
    with tifffile.TiffWriter(tmp_path / "a.dng") as file:
        tags = [(50706, "B", 4, (1, 4, 0, 0)), (Base.Orientation, "H", 1, 6)]
        file.write(
            np.asarray(shown),
            photometric="rgb",
            subfiletype=1,
            subifds=1,
            extratags=tags,
            description="At the lake",
            metadata=None,
        )
        pattern = [(33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2))]
        file.write(np.zeros((128, 192), np.uint16), photometric="cfa", extratags=pattern, metadata=None)
    assert difference(tmp_path / "a.dng", shown.rotate(-90, expand=True)) < 2
    assert decode(tmp_path / "a.dng", at_least=32).metadata.description().captions == ["At the lake"]


def test_a_200_megapixel_panorama_is_read_small():
    found = decode(saved(Image.new("L", (40_000, 5_000), 99), "JPEG"), at_least=224)
    assert (found.width, found.height) == (40_000, 5_000)
    assert found.image.height < 700
    assert found.image.getpixel((9, 9)) == (99, 99, 99)


def test_shrinking_in_strips_equals_shrinking_whole():
    large = picture("red", "green", size=(3001, 2999))
    assert decode(saved(large, "BMP"), at_least=224).image.tobytes() == large.reduce(8).tobytes()


@pytest.mark.parametrize("side", [17_000, 900_000])
def test_too_many_pixels_are_refused_from_the_header(side):
    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    file = saved(picture("red"), "PNG")
    with pytest.raises(ImageError, match="limit of 260 megapixels"):
        decode(file[:12] + header + struct.pack(">I", zlib.crc32(header)) + file[33:], at_least=32)


@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF", "GIF", "BMP"])
def test_truncated_files_are_refused(form):
    file = saved(picture("red", "blue", size=(200, 200)), form)
    with pytest.raises(ImageError):
        decode(file[: len(file) // 2], at_least=32)


@pytest.mark.parametrize("form", ["JPEG", "WEBP", "AVIF", "HEIF"])
def test_embedded_xmp(form):
    description = decode(saved(picture("red"), form, xmp=XMP), at_least=32).metadata.description()
    assert description.captions == ["Picnic in Zürich"]
    assert description.keywords == ["lake", "Zürich", "Places"]
    assert description.fields == {"date": ["2019-07-04T10:30:00"]}


def test_exif_keywords_survive_broken_xmp_and_camera_boilerplate_is_dropped():
    exif = Image.Exif()
    exif[Base.ImageDescription] = "OLYMPUS DIGITAL CAMERA   "
    exif[Base.XPKeywords] = "été;海\0".encode("utf-16-le")
    exif.get_ifd(IFD.Exif)[Base.DateTimeOriginal] = "2001:02:03 04:05:06"
    description = decode(saved(picture("red"), "JPEG", exif=exif, xmp=b"<broken"), at_least=32).metadata.description()
    assert description.captions == []
    assert description.keywords == ["été", "海"]
    assert description.fields == {"date": ["2001-02-03T04:05:06"]}


def test_real_files(data):
    formats = data / "formats"
    upright = decode(formats / "exif_orientation/Portrait_1.jpg", at_least=32).image
    assert all(difference(path, upright) < 4 for path in formats.glob("exif_orientation/*.jpg"))
    assert "Budapest" in decode(formats / "pillow/iptc.jpg", at_least=32).metadata.description().keywords
    assert decode(formats / "exif_samples/IMG_5195.HEIC", at_least=32).metadata.description().fields["date"] == [
        "2021-04-11T15:47:53"
    ]


def test_a_pillow_image_is_left_open():
    image = picture("red")
    decode(image, at_least=32)
    assert np.abs(np.array(image.getpixel((0, 0))) - COLOURS["red"]).max() <= 20


@pytest.mark.parametrize("form", ["HEIF", "AVIF"])
def test_hdr_with_only_code_points_is_shown_as_a_viewer_does(form):
    def shown(level):
        grey = Image.new("RGB", (64, 64), (level,) * 3)
        if form == "HEIF":
            file = saved(grey, form, color_primaries=9, transfer_characteristics=16)
        else:
            file = saved(grey, form).replace(b"nclx\0\x01\0\x0d", b"nclx\0\x09\0\x10")
        return decode(file, at_least=32).image.getpixel((9, 9))[1]

    # BT.2408: an 18% grey card is at 38% of PQ's range, and diffuse white at 58%.
    assert (shown(0), shown(97), shown(148), shown(200)) == (
        0,
        pytest.approx(101, abs=6),
        pytest.approx(245, abs=8),
        255,
    )


def boxed(codestream, **boxes):
    parts = {b"JXL ": b"\r\n\x87\n", b"ftyp": b"jxl \0\0\0\0jxl ", b"jxlc": codestream}
    parts |= {name.encode().ljust(4): body for name, body in boxes.items()}
    return b"".join((8 + len(body)).to_bytes(4) + name + body for name, body in parts.items())


def test_jpeg_xl_with_its_metadata():
    original, exif = picture("red", "blue", size=(96, 64)), Image.Exif()
    exif[Base.Orientation], exif[Base.Model] = 6, "Pixel"
    bare = imagecodecs.jpegxl_encode(np.asarray(original), usecontainer=False)
    file = boxed(bare, Exif=bytes(4) + exif.tobytes()[6:], brob=b"xml " + imagecodecs.brotli_encode(XMP))
    deep = imagecodecs.jpegxl_encode(np.asarray(original).astype(np.uint16) * 257)
    assert all(difference(one, original) < 4 for one in (bare, file, deep))
    metadata = decode(file, at_least=32).metadata
    assert (metadata.captions, metadata.fields["camera"]) == (["Picnic in Zürich"], ["Pixel"])
    repacked = imagecodecs.jpegxl_encode_jpeg(saved(original, "JPEG", exif=exif))
    assert difference(repacked, original.rotate(-90, expand=True)) < 4
    with pytest.raises(ImageError, match="damaged"):
        decode(bare[: len(bare) // 2], at_least=32)


@pytest.mark.parametrize("size", [(8, 8), (64, 48), (96, 64), (333, 17), (600, 9000)])
def test_jpeg_xls_size_is_known_from_its_header(size, monkeypatch):
    file = imagecodecs.jpegxl_encode(np.zeros(size[::-1], np.uint8), effort=1)
    assert JpegXl(file).pixel_count == size[0] * size[1]
    monkeypatch.setattr(opening, "MAX_PIXELS", 63)
    with pytest.raises(ImageError, match="limit"):
        decode(file, at_least=32)


def test_psd_gives_its_merged_image():
    original = picture("red", "blue", size=(96, 64))
    resource = b"8BIM" + struct.pack(">HHI", 1060, 0, len(XMP)) + XMP + bytes(len(XMP) % 2)
    header = b"8BPS" + struct.pack(">H6xHIIHHII", 1, 3, 64, 96, 8, 3, 0, len(resource))
    file = header + resource + bytes(6) + b"".join(band.tobytes() for band in original.split())
    assert difference(file, original) == 0
    assert decode(file, at_least=32).metadata.captions == ["Picnic in Zürich"]


def test_a_crws_date_does_not_depend_on_the_time_zone(data):
    script = "import sys; from crosslens.media.decode import read_metadata; print(read_metadata(sys.argv[1]))"
    command = [sys.executable, "-c", script, data / "formats/camera/CRW.CRW"]
    assert "2018-01-01T13:03:32" in subprocess.check_output(command, env=os.environ | {"TZ": "JST-9"}, text=True)
