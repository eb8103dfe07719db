"""Prints what zarr-python finds in each store given, and saves each array's bytes beside it."""

import json
import sys
from pathlib import Path

import zarr


def dump(store):
    arrays = []
    for path, array in zarr.open_group(store, mode="r").members(max_depth=None):
        if isinstance(array, zarr.Array):
            file = Path(f"{store}-{len(arrays)}.bin")
            file.write_bytes(array[...].tobytes())
            arrays.append([path, array.shape, str(array.dtype), str(file)])
    return arrays


json.dump([dump(store) for store in sys.argv[1:]], sys.stdout)
