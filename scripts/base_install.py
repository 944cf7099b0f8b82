"""Builds the wheel, installs it with no extras outside the checkout, and uses it as the README says.

It needs only the standard library, so that it runs on any system with the Python that starts it.
"""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
import venv
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PAINT = """
from PIL import Image, ImageDraw
for name, colour in {"a": "red", "b": "green", "東京": "blue"}.items():
    image = Image.new("RGB", (320, 240), "white")
    ImageDraw.Draw(image).circle((160, 120), 90, colour)
    image.save(f"photos/{name}.jpg")
"""


def output(*command, ok=True):
    run = subprocess.run(command, capture_output=True, encoding="utf-8")
    if (run.returncode == 0) != ok:
        sys.exit(f"{command} ended with {run.returncode}:\n{run.stdout}{run.stderr}")
    return run.stdout if ok else run.stderr


def expect(what, found, wanted):
    if found != wanted:
        sys.exit(f"{what} gave {found!r}, and not {wanted!r}.")


def install():
    """Return the folder of the new environment's programs."""
    venv.create("environment")
    programs = Path("environment", "Scripts" if os.name == "nt" else "bin").resolve()
    pip = (sys.executable, "-m", "pip", "--python", programs.parent)
    output(*pip, "wheel", "--no-deps", ROOT)
    output(*pip, "install", "--no-compile", *Path().glob("crosslens-*.whl"))
    return programs


def check_commands(programs):
    crosslens = programs / "crosslens"
    Path("photos").mkdir()
    output(programs / "python", "-c", PAINT)
    expect("index", json.loads(output(crosslens, "index", "photos", "--json"))["added"], 3)
    expect("search", "東京.jpg" in output(crosslens, "search", "a blue circle", "-k", "1"), True)
    output(crosslens, "label", "Berta", "b.jpg")
    expect("train", "[train]" in output(crosslens, "train", ok=False), True)


def check_server(programs):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def get(path):
        return direct.open(f"http://127.0.0.1:{port}/{path}", timeout=120)

    with subprocess.Popen([programs / "python", "-m", "crosslens", "serve", "--port", str(port)]) as server:
        try:
            for _ in range(600):
                with suppress(OSError), get("healthz"):
                    break
                time.sleep(0.2)
            script = get("").read().decode().partition('type="module" src="')[2].partition('"')[0]
            expect("the page's script", get(script).headers.get_content_type(), "text/javascript")
            expect("a label's search", json.load(get("api/search?q=Berta"))["hits"][0]["id"], "b.jpg")
        finally:
            server.kill()


def main():
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        os.chdir(folder)
        os.environ.pop("PYTHONPATH", None)
        os.environ["CROSSLENS_COLLECTION"] = str(Path(folder, "collection"))
        programs = install()
        check_commands(programs)
        check_server(programs)
        os.chdir(ROOT)
    print(f"The base install works on {sys.platform}, with Python {sys.version.split()[0]}.")


if __name__ == "__main__":
    main()
