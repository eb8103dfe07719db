"""Has the validator and openPMD-api check the store that mod.rs wrote, from another folder."""

import json
import math
import os
import sys

import numpy as np
import openpmd_api as api
from openpmd_validator.check_h5 import check_file

store = sys.argv[1]
os.chdir("/")

ARRAYS = {
    "u": ((7, 10), "f8", 1),
    "holes": ((20,), "f8", 1.602176634e-19),
    "E/x": ((3, 4, 5), "f4", 1e3),
    "E/y": ((3, 4, 5), "i2", 1),
    "ions/position/x": ((21,), "f8", 1e-3),
    "ions/position/y": ((21,), "f4", 1),
    "ions/id": ((21,), "u8", 1),
    "ghosts/position/x": ((0,), "f8", 1),
    "ghosts/positionOffset/x": ((0,), "i4", 1),
}

for step in (0, 5, 10):
    errors, warnings = check_file(f"{store}/data_{step}.h5")
    assert (errors, warnings) == (0, 0)

series = api.Series(f"{store}/data_%T.h5", api.Access.read_only)
assert list(series.iterations) == [0, 5, 10]
assert (series.author, series.software, series.software_version) == ("Zoë", "imbrex", "0.1.0")
provenance = json.loads(series.get_attribute("imbrexProvenance"))
assert provenance["attributes"]["note"] == 'a "b"\0'
assert provenance["arguments"] == ["x" * 70_000]


def components(prefix, records):
    for name, record in records.items():
        for axis, component in record.items():
            yield prefix + (name if record.scalar else f"{name}/{axis}"), component


def load(component):
    values = component.load_chunk()
    series.flush()
    return values


compared = 0
for step, iteration in series.iterations.items():
    iteration.open()
    assert (iteration.time, iteration.dt) == (step / 2, 0.5)
    assert math.isclose(iteration.time_unit_SI, 1e-15)
    found = dict(components("", iteration.meshes))
    for name, species in iteration.particles.items():
        found.update(components(f"{name}/", species))
    if "ions" in iteration.particles:
        for axis in "xy":
            assert load(found.pop(f"ions/positionOffset/{axis}")).tolist() == [0] * 21
        ions = iteration.particles["ions"]
        assert ions["position"].unit_dimension == [1, 0, 0, 0, 0, 0, 0]
        counts = ions.particle_patches["numParticles"][api.Record_Component.SCALAR].load()
        series.flush()
        assert counts.tolist() == [21]
    for name, component in found.items():
        shape, dtype, unit = ARRAYS[name]
        expected = (np.arange(math.prod(shape)) + step).astype(dtype).reshape(shape)
        if name == "holes":
            expected[6:12] = expected[15:18] = -1.5
        assert math.isclose(component.unit_SI, unit), name
        np.testing.assert_array_equal(load(component), expected, name, strict=True)
        compared += 1

field = series.iterations[0].meshes["E"]
assert field.unit_dimension == [1, 1, -3, -1, 0, 0, 0]
assert (field.axis_labels, field.data_order) == (["z", "y", "x"], "C")
assert (field.grid_spacing, field.grid_global_offset) == ([0.5, 0.25, 2], [-1, 3, 0])
assert math.isclose(field.grid_unit_SI, 1e-6)
assert field["x"].get_attribute("imbrexCodec") == "none"
assert json.loads(field["x"].get_attribute("imbrexChunksByCodec")) == {"none": 4}
print(f"compared {compared} arrays")
