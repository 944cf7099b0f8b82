"""Named arrays from NumPy, MATLAB and HDF5 files, and the lists that come with the Wikipedia features."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from crosslens.errors import SourceError, require_extra

NUMPY_SUFFIXES = (".npz", ".npy")
SUFFIXES = (*NUMPY_SUFFIXES, ".mat", ".h5", ".h5py", ".hdf5")
TEXT_KINDS = "OUS"
"""NumPy's dtype kinds for objects and strings."""
Named = Iterator[tuple[str, Any]]


def read_arrays(path: Path) -> dict[str, Any]:
    """Return the arrays of a file, or of a folder's files. A part of a struct or group is named `outer.inner`."""
    arrays: dict[str, Any] = {}
    for file in sorted(path.iterdir()) if path.is_dir() else [path]:
        if file.name.startswith("."):
            continue
        if file.suffix.lower() in SUFFIXES and file.suffix.lower() not in NUMPY_SUFFIXES:
            require_extra("train")
        try:
            found = dict(_arrays_in(file))
        except Exception as error:  # each of the three libraries has its own errors for a damaged file
            raise SourceError(f"Cannot read {file}: {error}. Download or export it again.") from error
        arrays |= {f"{file.stem}.{name}" if name in arrays else name: array for name, array in found.items()}
    return arrays


def _arrays_in(file: Path) -> Named:
    suffix = file.suffix.lower()
    if suffix == ".npz":
        yield from np.load(file).items()
    elif suffix == ".npy":
        yield file.stem, np.load(file)
    elif suffix in SUFFIXES:
        import h5py
        import scipy.io

        if h5py.is_hdf5(file):
            yield from _hdf5_arrays(h5py.File(file))
        else:
            variables = scipy.io.loadmat(file, spmatrix=False)
            yield from _matlab_arrays({name: value for name, value in variables.items() if name[0] != "_"})
    elif suffix == ".list":  # a line for each item, which ends with its class
        lines = file.read_text("utf-8-sig").splitlines()
        cells = [line.rpartition("\t")[2].strip() for line in lines if line.strip()]
        yield file.stem, np.array(cells, int if all(map(str.isdecimal, cells)) else str)
    elif file.name == "caption.txt":
        yield "caption", np.array(file.read_text("utf-8-sig").splitlines())


def _hdf5_arrays(group: Any, prefix: str = "") -> Named:
    """HDF5 sees the axes of a MATLAB v7.3 file reversed, which the caller puts right."""
    import h5py

    for name, entry in group.items():
        if isinstance(entry, h5py.Group):
            if not name.startswith("#"):  # where MATLAB keeps the contents of cells
                yield from _hdf5_arrays(entry, f"{prefix}{name}.")
        elif h5py.check_string_dtype(entry.dtype):
            yield prefix + name, np.asarray(entry.asstr()[()], str)
        elif entry.dtype != object:
            is_pixels = entry.ndim > 2  # these stay on disk
            yield prefix + name, entry if is_pixels else entry[()]


def _matlab_arrays(variables: dict[str, Any], prefix: str = "") -> Named:
    for name, variable in variables.items():
        if hasattr(variable, "toarray"):
            yield prefix + name, variable.toarray()
        elif variable.dtype.names and variable.size == 1:
            struct = variable.ravel()[0]
            yield from _matlab_arrays({part: struct[part] for part in variable.dtype.names}, f"{prefix}{name}.")
        else:
            yield prefix + name, variable


def multi_hot_of(labels: Any) -> Any:
    """Convert a label matrix, or a class's name or number for each item, to flags shaped (item, label)."""
    labels = np.asarray(labels)
    if labels.ndim == 2 and 1 not in labels.shape:
        return labels > 0
    return labels.reshape(-1, 1) == np.unique(labels)
