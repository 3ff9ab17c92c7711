"""The streets, parks and neighbourhoods of a simulated city, as an OpenStreetMap XML file."""

from collections.abc import Iterator
from itertools import count, cycle, product
from pathlib import Path

import numpy as np
import osmium
from osmium.osm import mutable

from hubbub.arrays import Floats
from hubbub.gazetteer import SIMULATED_GENERATOR
from hubbub.services.simulator.plan import SimulationPlan

NAMES = [
    "Alder", "Amber", "Ash", "Aspen", "Bay", "Beacon", "Birch", "Canal", "Cedar", "Chapel",
    "Cherry", "Clover", "Copper", "Coral", "Crown", "Dock", "Dover", "Elm", "Fern", "Flint",
    "Forge", "Garnet", "Granite", "Harbor", "Hazel", "Heron", "Holly", "Ivy", "Juniper", "Lark",
    "Laurel", "Linden", "Maple", "Market", "Meadow", "Mill", "Oak", "Olive", "Orchard", "Pearl",
    "Pine", "Poplar", "Quarry", "Raven", "Rowan", "Sage", "Slate", "Spruce", "Summit", "Tanner",
    "Union", "Vine", "Walnut", "Willow", "Wren", "Yew",
]  # fmt: skip
STREET_COUNT = 41  # in each direction
MAJOR_STREET_STEP = 5
PARK_COUNT = 14
NEIGHBOURHOOD_SUFFIXES = ("Heights", "Village", "Quarter", "Flats")

Shape = tuple[dict[str, str], Floats]  # tags, and (x, y) vertices in the unit square


def write_streets(plan: SimulationPlan, path: Path) -> None:
    """Write a street grid that covers `plan.bbox` to `path`, whose suffix must be `.osm`."""
    south, west, north, east = plan.bbox
    header = osmium.io.Header()
    header.set("generator", SIMULATED_GENERATOR)
    node_ids, ways = count(1), []
    with osmium.SimpleWriter(path, header=header, overwrite=True) as writer:
        for tags, points in _generate_shapes(np.random.default_rng(plan.seed)):
            locations = _warp_points(points) * (east - west, north - south) + (west, south)
            ids = [next(node_ids) for _ in locations]
            for node_id, location in zip(ids, locations.tolist(), strict=True):
                node_tags = tags if len(ids) == 1 else {}
                writer.add_node(mutable.Node(id=node_id, location=tuple(location), tags=node_tags))
            if len(ids) > 1:
                ways.append((tags, ids + ids[:1] if "leisure" in tags else ids))
        for way_id, (tags, ids) in enumerate(ways, 1):
            writer.add_way(mutable.Way(id=way_id, nodes=ids, tags=tags))


def _warp_points(points: Floats) -> Floats:
    """Bend the grid smoothly. Streets share their vertices, so they still intersect."""
    return points + 0.012 * np.sin(7 * points[:, ::-1] + 3 * points)


def _generate_shapes(rng: np.random.Generator) -> Iterator[Shape]:
    offsets = np.linspace(0, 1, STREET_COUNT)
    for suffix, axis_order in (("Street", [0, 1]), ("Avenue", [1, 0])):
        for index, name in enumerate(rng.permutation(NAMES)[:STREET_COUNT]):
            points = np.column_stack([offsets, np.full(STREET_COUNT, offsets[index])])
            highway = "residential" if index % MAJOR_STREET_STEP else "secondary"
            yield {"highway": highway, "name": f"{name} {suffix}"}, points[:, axis_order]
    names = iter(rng.permutation(NAMES))
    block = np.array([[0.1, 0.1], [1.9, 0.1], [1.9, 0.9], [0.1, 0.9]]) * offsets[1]
    for corner in rng.choice(offsets[:-2], (PARK_COUNT, 2)):
        yield {"leisure": "park", "name": f"{next(names)} Park"}, corner + block
    centres = product(np.linspace(0.14, 0.86, 4), repeat=2)
    for centre, suffix in zip(centres, cycle(NEIGHBOURHOOD_SUFFIXES)):
        point = rng.normal(centre, 0.03, (1, 2))
        yield {"place": "suburb", "name": f"{next(names)} {suffix}"}, point
