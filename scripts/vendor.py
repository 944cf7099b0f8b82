"""Renews the page's copies of Preact and htm from the npm registry. Only maintainers run this; it needs npm."""

import json
import re
import subprocess
import tempfile
from pathlib import Path

VENDOR = Path(__file__).parents[1] / "src/crosslens/server/static/vendor"
MODULES = {  # by the names that they import each other under
    "preact": "preact/dist/preact.mjs",
    "preact/hooks": "preact/hooks/dist/hooks.mjs",
    "@preact/signals": "@preact/signals/dist/signals.mjs",
    "@preact/signals-core": "@preact/signals-core/dist/signals-core.mjs",
    "htm": "htm/dist/htm.mjs",
}
PACKAGES = ("preact", "@preact/signals", "@preact/signals-core", "htm")


def file_name(module):
    return f"{module.rpartition('/')[2]}.js"


with tempfile.TemporaryDirectory() as folder:
    subprocess.run(["npm", "install", "--silent", "--ignore-scripts", "--prefix", folder, *PACKAGES], check=True)
    installed = Path(folder, "node_modules")
    VENDOR.mkdir(exist_ok=True)
    for module, path in MODULES.items():
        code = (installed / path).read_text().partition("//# sourceMappingURL")[0]
        # A browser needs paths in place of package names.
        (VENDOR / file_name(module)).write_text(
            re.sub(r'from"([@\w/-]+)"', lambda match: f'from"./{file_name(match[1])}"', code)
        )
    licences = []
    for package in PACKAGES:
        version = json.loads((installed / package / "package.json").read_text())["version"]
        licences.append(f"{package} {version}\n\n{(installed / package / 'LICENSE').read_text()}")
    (VENDOR / "LICENSES.txt").write_text("\n\n".join(licences))
