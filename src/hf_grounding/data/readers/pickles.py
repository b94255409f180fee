"""Load the pickles that old benchmarks come in, without running what they say."""

import _codecs
import pickle
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import IO, Any

import numpy as np

LEGACY_TORCH_MAGIC = 0x1950A86A20F9469CFC6C


class _Dtype:
    """A stand-in, so that a file's own description of a type never reaches NumPy: only plain numbers pass."""

    def __init__(self, code: str, *flags: Any) -> None:
        if code not in ("b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"):
            raise pickle.UnpicklingError(f"it holds an array of {code!r}, not of numbers")
        self.code, self.order = code, "<"

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.order = ">" if state[1] == ">" else "<"

    def numbers(self, data: bytes | str) -> list[Any]:
        return np.frombuffer(data.encode("latin-1") if isinstance(data, str) else data, self.order + self.code).tolist()


class _Array(list[Any]):
    """A NumPy array, as a flat list."""

    def __init__(self, *ignored: Any) -> None:
        super().__init__()

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self[:] = state[-3].numbers(state[-1])


_ALLOWED = {
    ("collections", "OrderedDict"): OrderedDict,
    ("_codecs", "encode"): lambda text, codec: _codecs.latin_1_encode(text)[0],
    ("numpy", "dtype"): _Dtype,
    ("numpy", "ndarray"): _Array,
    ("numpy.core.multiarray", "_reconstruct"): _Array,
    ("numpy.core.multiarray", "scalar"): lambda dtype, data: dtype.numbers(data)[0],
    ("numpy.core.numeric", "_frombuffer"): lambda data, dtype, *layout: dtype.numbers(data),
}


class _DataUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (key := (module.replace("._core.", ".core."), name)) not in _ALLOWED:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, and only plain data is loaded")
        return _ALLOWED[key]


def load_pickle(path: Path) -> Any:
    """The lists, dicts, text and numbers in a pickle of Python 2 or 3, or in a file from `torch.save`."""
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                [name] = (name for name in archive.namelist() if name.endswith("/data.pkl"))
                with archive.open(name) as member:
                    return _load(member)
        with path.open("rb") as file:
            value = _load(file)
            if value == LEGACY_TORCH_MAGIC:  # then the format's version, the machine's byte order, and the data
                value = [_load(file) for _ in range(3)][-1]
            return value
    except Exception as error:  # damaged bytes can make an unpickler raise almost anything
        raise ValueError(f"cannot load {path}: {error or type(error).__name__}") from error


def _load(file: IO[bytes]) -> Any:
    return _DataUnpickler(file, encoding="latin-1").load()
