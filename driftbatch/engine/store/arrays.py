"""Zarr 3 arrays as a store writes them: their metadata, and their chunks' bytes.

zarr-python reads these but does not write them. It has no atomic read-modify-write, and a store
must not change with the version of a library.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import google_crc32c
import numpy as np
from numcodecs import VLenUTF8, Zstd
from numpy.typing import NDArray

#: Results are mostly incompressible and padding compresses at any level, so take a fast one.
ZSTD_LEVEL = -7
FILL = {"float64": np.nan, "int64": 0, "int8": 0, "bool": False, "string": ""}
#: The fill value's bits, which stand for "never written", and those of the NaN that is stored
#: where a cell really returned such a one.
BLANK, RETURNED_NAN = 0x7FF8_0000_0000_0000, 0x7FF8_0000_0000_0001
#: Begins a file whose values have moved, when the store gained an axis. Their new key follows.
MOVED = b"moved to "

Index = tuple[int, ...]


def has_moved(stored: bytes | None) -> bool:
    return stored is not None and stored.startswith(MOVED)


class ChecksumError(ValueError):
    """A chunk's bytes are not those that were written."""


@dataclass(frozen=True)
class Array:
    """One variable or coordinate."""

    name: str
    dims: tuple[str, ...]
    shape: tuple[int, ...]
    chunks: tuple[int, ...]
    data_type: str
    attributes: Mapping[str, Any]
    #: Labels that had another type until new ones joined them. Each type goes in other files, so
    #: that no reader takes one's bits for another's: `c/0`, then `c.0` for floats, `0` for words.
    widened: bool = False
    #: Of a store that has gained an axis: `c.0.0`, since the file `c/0` is in the way of `c/0/0`.
    dotted: bool = False
    fill: int | str | None = None  #: Of an output that is not float64.
    #: While a new axis is only planned: this array without it, which still has the files.
    former: "Array | None" = None

    @property
    def _fill(self) -> Any:
        return FILL[self.data_type] if self.fill is None else self.fill

    def unwritten(self, values: NDArray[Any]) -> NDArray[np.bool_]:
        """Which values of an output are the fill value."""
        return np.asarray(values.view("<u8") == BLANK if self.fill is None else values == self.fill)

    @cached_property
    def metadata(self) -> dict[str, Any]:
        """The contents of its `zarr.json`."""
        layout: dict[str, Any] = {"name": "bytes"}
        if self.data_type == "string":
            layout = {"name": "vlen-utf8", "configuration": {}}
        elif self.dtype.itemsize > 1:
            layout["configuration"] = {"endian": "little"}
        return {
            "zarr_format": 3,
            "node_type": "array",
            "shape": list(self.shape),
            "data_type": self.data_type,
            "dimension_names": list(self.dims),
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": list(self.chunks)}},
            "chunk_key_encoding": {
                "name": "v2" if self._bare_keys else "default",
                "configuration": {"separator": self._separator},
            },
            "fill_value": "NaN" if self.data_type == "float64" else self._fill,
            "codecs": [
                layout,
                {"name": "zstd", "configuration": {"level": ZSTD_LEVEL, "checksum": False}},
                {"name": "crc32c"},
            ],
            "attributes": _as_text(self.attributes),
        }

    def shape_in(self, found: Any) -> tuple[int, ...] | None:
        """The shape in stored metadata, if that describes this array now or before it grew.

        Other tools may have added fields and attributes.
        """
        if found == self.metadata:
            return self.shape
        if self.as_in(found) is None or not isinstance(shape := found.get("shape"), list):
            return None
        fits = len(shape) == len(self.shape) and all(
            isinstance(side, int) and 0 < side <= most
            for side, most in zip(shape, self.shape, strict=True)
        )
        return tuple(shape) if fits else None

    def as_in(self, found: Any) -> "Array | None":
        """This array in the type that stored metadata gives it, now or before it was widened."""
        earlier = [("int64", False), ("bool", False), ("float64", False), ("float64", True)]
        for kind, widened in [(self.data_type, self.widened), *earlier * self.widened]:
            array = replace(self, data_type=kind, widened=widened) if self.widened else self
            expected = {name: x for name, x in array.metadata.items() if name != "shape"}
            undated = expected | {"attributes": dict(self.attributes)}  # As 0.1.0 wrote `units`.
            if found == array.metadata or _holds(found, expected) or _holds(found, undated):
                return array
        return None

    def key(self, index: Index) -> str:
        """The file of a chunk."""
        if self.former:
            places = dict(zip(self.dims, index, strict=True))
            before = tuple(places.pop(name) for name in self.former.dims)
            if not any(places.values()):
                return self.former.key(before)
        if self._bare_keys:
            return f"{self.name}/{index[0]}"
        return self._separator.join([f"{self.name}/c", *map(str, index)])

    @property
    def _bare_keys(self) -> bool:
        return self.widened and self.data_type == "string"

    @property
    def _separator(self) -> str:
        return "." if self.widened or self.dotted else "/"

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(object if self.data_type == "string" else self.data_type).newbyteorder("<")

    def decode(self, stored: bytes | None) -> NDArray[Any]:
        """A chunk's values, flat and writable. An absent chunk is all fill value."""
        values = np.empty(math.prod(self.chunks), self.dtype)
        if stored is None:
            values[:] = self._fill
            return values
        body = stored[:-4]
        if not body or _checksum(body) != stored[-4:]:
            raise ChecksumError
        if self.data_type == "string":
            return VLenUTF8().decode(Zstd().decode(body))
        Zstd().decode(body, out=values)
        return values

    def encode(self, values: NDArray[Any]) -> bytes:
        """The file for a whole chunk's values."""
        raw = VLenUTF8().encode(values) if self.data_type == "string" else values
        body = bytes(Zstd(ZSTD_LEVEL).encode(raw))
        return body + _checksum(body)


def _as_text(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """xarray reads numbers as dates, or fails to, if their `units` have "since" in them."""
    dated = "since" in attributes.get("units", "")
    return {"unit" if dated and name == "units" else name: v for name, v in attributes.items()}


def _holds(found: Any, expected: Any) -> bool:
    if found == expected:
        return True
    if isinstance(expected, list) and isinstance(found, list):
        return len(found) == len(expected) and all(map(_holds, found, expected))
    if isinstance(expected, dict) and isinstance(found, dict):
        return all(name in found and _holds(found[name], expected[name]) for name in expected)
    return False


def _checksum(body: bytes) -> bytes:
    return int(google_crc32c.value(body)).to_bytes(4, "little")
