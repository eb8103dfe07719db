"""Reports lost re-exports and features, which cargo-semver-checks cannot see in rustdoc's JSON.

Run by check-api as: lost_names.py OLD_FOLDER NEW_FOLDER CRATE...
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any


def paths(index: dict[str, Any], module: dict[str, Any], prefix: str) -> Iterator[str]:
    """The paths of what a module shows, and of what its public modules show."""
    for number in module["inner"]["module"]["items"]:
        item = index[str(number)]
        if item["visibility"] != "public" or "doc(hidden)" in str(item["attrs"]):
            continue
        path = f"{prefix}::{item['inner'].get('use', item)['name']}"
        yield path
        if "module" in item["inner"]:
            yield from paths(index, item, path)


def names(folder: Path, crates: list[str]) -> set[str]:
    """The public paths of the crates, and the features of the first."""
    packages = json.loads((folder / "metadata.json").read_bytes())["packages"]
    facade = next(package for package in packages if package["name"] == crates[0])
    found = {f"the feature {feature}" for feature in facade["features"]}
    found |= {
        f"{feature} as a default feature" for feature in facade["features"].get("default", [])
    }
    for crate in crates:
        doc = json.loads((folder / "doc" / f"{crate}.json").read_bytes())
        found.update(paths(doc["index"], doc["index"][str(doc["root"])], crate))
    return found


if __name__ == "__main__":
    old, new, *crates = sys.argv[1:]
    lost = sorted(names(Path(old), crates) - names(Path(new), crates))
    for name in lost:
        print(f"error: the baseline has {name}, which is now gone or hidden", file=sys.stderr)
    sys.exit(bool(lost))
