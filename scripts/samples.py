"""Copies the public-domain and CC0 photos that scikit-image ships into a folder."""

import importlib.resources
import shutil
import sys
from pathlib import Path

NAMES = """astronaut.png brick.png camera.png chelsea.png clock_motion.png coffee.png coins.png grass.png gravel.png
hubble_deep_field.jpg retina.jpg rocket.jpg text.png"""

folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
for name in NAMES.split():
    if not (folder / name).exists():
        shutil.copyfile(importlib.resources.files("skimage") / "data" / name, folder / name)
