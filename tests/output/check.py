"""Compares every value of the stores that python.rs wrote, using no code of imbrex."""

import json
import math
import sys
from pathlib import Path

import numpy as np

MESH = (37, 23)
TYPES = ["f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]
RECORDS = ["id", "position/x", "charge"]
FOLDER = Path(sys.argv[2])
NOTE = (FOLDER / "note").read_bytes().decode()


def fields(step):
    cells = ((np.arange(math.prod(MESH)) * 7 + step * 1001) % 65521).reshape(MESH)
    holes = np.full(MESH, np.nan, "f4")
    holes[2:5] = cells[2:5]
    rough = np.fromfile(FOLDER / "rough").reshape(MESH)
    typed = {name: cells.astype(name) for name in TYPES}
    return typed | {"u": cells.astype("f8"), "holes": holes, "rough": rough}


def compare(step, found, bound):
    """Returns the number of arrays. Floats may be off by `bound`."""
    ids = found["ions/id"]
    ions = {"ions/position/x": ids / 3.0, "ions/charge": (ids % 5).astype("i1") - 2}
    expected = fields(step) | ions | {"ions/id": np.arange(16 * 1100 * step, dtype="u8")}
    found["ions/id"] = np.sort(ids)
    assert sorted(found) == sorted(expected), sorted(found)
    for name, values in expected.items():
        assert (found[name].dtype, found[name].shape) == (values.dtype, values.shape), name
        if values.dtype.kind == "f":
            np.testing.assert_allclose(found[name], values, 0, bound, err_msg=name)
        else:
            np.testing.assert_array_equal(found[name], values, name)
    return len(expected)


def check_provenance(provenance):
    assert provenance["attributes"] == {"note": NOTE}
    assert provenance["program"].startswith("output") and provenance["ranks"] == 2
    return provenance["settings"]["codec"]


def check_zarr(store):
    import zarr

    root = zarr.open_group(store, mode="r")
    assert sorted(root.keys()) == ["0", "2"]
    codec = check_provenance(root.attrs["provenance"])
    bound = 1e-3 if codec.startswith("zfp") else 0
    u = root["2/u"]
    assert (u.attrs["step"], u.attrs["time"], u.attrs["time_units"]) == (2, 1, "fs")
    assert (u.attrs["units"], u.attrs["unit_si"]) == ("kV/m", 1000)
    assert (u.attrs["spacing"], u.attrs["origin"]) == ([0.5, 0.25], [-1, 3])
    assert (u.attrs["codec"], u.attrs.get("error_bound", 0)) == (codec, bound)
    assert u.chunks == (8, 10) and u.shards is not None
    for step in (0, 2):
        members = root[str(step)].members(max_depth=None)
        found = {name: node[...] for name, node in members if isinstance(node, zarr.Array)}
        yield compare(step, found, bound)


def check_openpmd(store):
    import openpmd_api as api
    from openpmd_validator.check_h5 import check_file

    scalar = api.Record_Component.SCALAR
    for step in (0, 2):
        assert check_file(f"{store}/data_{step}.h5")[0] == 0
    series = api.Series(f"{store}/data_%T.h5", api.Access.read_only)
    assert list(series.iterations) == [0, 2]
    check_provenance(json.loads(series.get_attribute("imbrexProvenance")))
    for step, iteration in series.iterations.items():
        iteration.open()
        assert iteration.time == step / 2 and math.isclose(iteration.time_unit_SI, 1e-15)
        u, ions = iteration.meshes["u"], iteration.particles["ions"]
        assert (u.grid_spacing, u.grid_global_offset) == ([0.5, 0.25], [-1, 3])
        assert (u.unit_dimension, u[scalar].unit_SI) == ([1, 1, -3, -1, 0, 0, 0], 1000)
        found = {name: mesh[scalar].load_chunk() for name, mesh in iteration.meshes.items()}
        for name in RECORDS:
            record, _, axis = name.partition("/")
            found[f"ions/{name}"] = ions[record][axis or scalar].load_chunk()
        series.flush()
        yield compare(step, found, 0)


check = {"zarr": check_zarr, "openpmd": check_openpmd}[sys.argv[1]]
print(f"compared {sum(sum(check(store)) for store in FOLDER.glob('store *'))} arrays")
