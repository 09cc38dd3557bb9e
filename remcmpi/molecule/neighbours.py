"""Find every pair of overlapping atoms, afresh at each step.

Sixteen consecutive atoms make a block, and sixteen blocks a group. Their boxes prune groups, blocks and then atoms
against blocks. The tiles that remain, one atom against one block, are screened in int16, and the few suspects are
tested exactly. No list outlives a call, so the result and its order depend on the coordinates alone.

Testing and listing are separate loops: a store whose place depends on a test would hold up the next test's loads.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from remcmpi.compiled.cache import helper
from remcmpi.compiled.kernels import Indices, Singles
from remcmpi.compiled.shorts import Shorts, fill_shorts, high_square, load_shorts, narrow, negative, nonzero
from remcmpi.compiled.vectors import (
    LANES,
    aligned,
    append_lanes,
    below,
    fma,
    highest,
    load16,
    lowest,
    maximum,
    minimum,
    padded,
    repeat_index,
    rint,
    store,
)
from remcmpi.molecule.pairs import Pairs, columns, four_points

# Ten times what a folded protein needs. Only a collapsed chain of enormous energy has more.
_TILES_PER_ATOM = 64
_ALL = 2**LANES - 1
_UNITS = 2048  # of fixed point, in an angstrom
_MARGIN = 0.01  # angstrom on a coarse radius: twice what rounding takes from the least, an ion's


class Coarse(NamedTuple):
    """(padded atoms,) in fixed point. Coordinates are scratch, and wrap around every 32 angstrom."""

    x: Shorts
    y: Shorts
    z: Shorts
    radii: Shorts


class Search(NamedTuple):
    """Tiles that hold an excluded pair are always tested. They stand first in the list."""

    x: Singles  # scratch (padded atoms,)
    y: Singles
    z: Singles
    radii: Singles  # (padded atoms,) angstrom
    coarse: Coarse
    boxes: Singles  # scratch (6 * padded blocks,)
    group_boxes: Singles  # scratch (6 * padded groups,)
    searched: Indices  # (blocks * padded blocks / 16,) bits of the later blocks that share no exclusion
    near_groups: Indices  # scratch (padded blocks + 16,)
    near: Indices  # scratch (padded blocks + 16,)
    near_lanes: Indices  # scratch: bits of the atoms that reach each of those blocks
    fixed_tiles: int
    tile_atom: Indices
    tile_block: Indices  # the block's first atom
    tile_lanes: Indices  # bits of the pairs that count
    suspects: Shorts  # scratch: for each tile, bits of the pairs that may overlap
    hit_tile: Indices  # scratch: the tiles that have any
    hit_lanes: Indices  # scratch: for each of those, bits of the pairs that do


def build_search(radii: NDArray[np.float64], size: int, excluded: Iterable[tuple[int, int]]) -> Search:
    """For atoms of these `radii`, padded to `size`. Excluded pairs (i, j) have i < j."""
    count, blocks = len(radii), size // LANES
    skipped: dict[tuple[int, int], int] = defaultdict(int)
    for i, j in excluded:
        skipped[i, j // LANES] |= 1 << j % LANES
    bonded = {(i // LANES, block) for i, block in skipped} | {(block, block) for block in range(blocks)}
    searched = np.triu(np.ones((blocks, padded(blocks)), bool), 1)
    searched[:, blocks:] = False
    tiles = []
    for own, block in sorted(bonded):
        searched[own, block] = False
        for i in range(own * LANES, min((own + 1) * LANES, count)):
            later = _ALL << i % LANES + 1 if own == block else _ALL
            if lanes := later & _ALL & ~skipped[i, block]:
                tiles.append((i, block * LANES, lanes))
    table = np.full((3, len(tiles) + _TILES_PER_ATOM * size + LANES), _ALL, np.uint32)
    table[:, : len(tiles)] = np.reshape(tiles, (-1, 3)).T
    x, y, z = (aligned(np.zeros(size)) for _ in range(3))
    radii = np.pad(radii, (0, size - count))
    return Search(
        x=x,
        y=y,
        z=z,
        radii=aligned(radii),
        coarse=Coarse(*(aligned(row, np.int16) for row in np.tile(_UNITS * (radii + _MARGIN), (4, 1)))),
        boxes=_empty_boxes(blocks),
        group_boxes=_empty_boxes(padded(blocks) // LANES),
        searched=np.packbits(searched, bitorder="little").view("<u2").astype(np.uint32),
        near_groups=np.zeros(padded(blocks) + LANES, np.uint32),
        near=np.zeros(padded(blocks) + LANES, np.uint32),
        near_lanes=np.zeros(padded(blocks), np.uint32),
        fixed_tiles=len(tiles),
        tile_atom=table[0],
        tile_block=table[1],
        tile_lanes=table[2],
        suspects=np.zeros(table.shape[1], np.int16),
        hit_tile=np.zeros(table.shape[1], np.uint32),
        hit_lanes=np.zeros(table.shape[1], np.uint32),
    )


def _empty_boxes(count: int) -> Singles:
    return aligned(np.repeat([np.inf, -np.inf], 3 * padded(count)))


@helper
def find_overlaps(search: Search, positions: Singles, pairs: Pairs, count: int) -> int:
    """Append the overlapping pairs, as plain atom indices, after the first `count`.

    Returns the new count, or -1 if there is no room for them.
    """
    _measure_blocks(search, positions)
    _measure_groups(search)
    tiles = _find_tiles(search)
    if tiles < 0:
        return -1
    hits = np.uint64(_screen_tiles(search, tiles))
    for hit in range(hits):
        search.hit_lanes[hit] = _test_tile(search, search.hit_tile[hit])
    for hit in range(hits):
        if count + 2 * LANES > len(pairs.first):
            return -1
        tile = search.hit_tile[hit]
        repeat_index(pairs.first, count, search.tile_atom[tile])
        count = append_lanes(pairs.second, count, np.int64(search.hit_lanes[hit]), search.tile_block[tile])
    return count


@helper
def _every_fourth_point(positions: Singles, atom: int) -> Any:
    return four_points(positions, (4 * atom, 4 * atom + 16, 4 * atom + 32, 4 * atom + 48))


@helper
def _fixed_point(v: Any) -> Any:
    turns = v * (_UNITS / 2**16)
    return narrow((turns - rint(turns)) * 2.0**16)


@helper
def _measure_blocks(search: Search, positions: Singles) -> None:
    for block in range(len(search.x) // LANES):
        at = LANES * block
        a, b = _every_fourth_point(positions, at), _every_fourth_point(positions, at + 1)
        x, y, z = columns(a, b, _every_fourth_point(positions, at + 2), _every_fourth_point(positions, at + 3))
        store(search.x, at, x)
        store(search.y, at, y)
        store(search.z, at, z)
        radii, coarse = load16(search.radii, at), search.coarse
        store(coarse.x, at, _fixed_point(x))
        store(coarse.y, at, _fixed_point(y))
        store(coarse.z, at, _fixed_point(z))
        for axis, v in enumerate((x, y, z)):
            search.boxes[_side(search.boxes, axis, block)] = lowest(v - radii)
            search.boxes[_side(search.boxes, axis + 3, block)] = highest(v + radii)


@helper
def _measure_groups(search: Search) -> None:
    boxes, groups = search.boxes, search.group_boxes
    for group in range(len(boxes) // (6 * LANES)):
        for axis in range(3):
            groups[_side(groups, axis, group)] = lowest(load16(boxes, _side(boxes, axis, LANES * group)))
            groups[_side(groups, axis + 3, group)] = highest(load16(boxes, _side(boxes, axis + 3, LANES * group)))


@helper
def _side(boxes: Singles, side: int, box: int) -> Any:
    """Where it is stored. The sides are the low x, y and z, then the high."""
    return np.uint64(side * (len(boxes) // 6) + box)


@helper
def _extent(search: Search, axis: int, block: int) -> tuple[float, float]:
    return search.boxes[_side(search.boxes, axis, block)], search.boxes[_side(search.boxes, axis + 3, block)]


@helper
def _outside(search: Search, axis: int, block: int, v: Any) -> Any:
    low, high = _extent(search, axis, block)
    return v - minimum(maximum(v, low), high)


@helper
def _meeting(search: Search, block: int, boxes: Singles, first: int) -> int:
    """Bits of the sixteen `boxes` that meet the block's."""
    lanes = _ALL
    for axis in range(3):
        low, high = _extent(search, axis, block)
        lanes &= below(load16(boxes, _side(boxes, axis, first)), high)
        lanes &= below(low, load16(boxes, _side(boxes, axis + 3, first)))
    return lanes


@helper
def _find_near_blocks(search: Search, own: int) -> int:
    groups = count = 0
    for at in range(own // LANES & -LANES, len(search.group_boxes) // 6, LANES):
        later = _ALL << max(0, own // LANES - at)
        groups = append_lanes(search.near_groups, groups, _meeting(search, own, search.group_boxes, at) & later, at)
    for k in range(np.uint64(groups)):
        group = np.int64(search.near_groups[k])
        searched = np.int64(search.searched[np.uint64(own * (len(search.boxes) // (6 * LANES)) + group)])
        lanes = searched & _meeting(search, own, search.boxes, LANES * group)
        count = append_lanes(search.near, count, lanes, LANES * group)
    return count


@helper
def _find_tiles(search: Search) -> int:
    count = search.fixed_tiles
    for own in range(len(search.x) // LANES):
        near = _find_near_blocks(search, own)
        if count + LANES * near > len(search.tile_atom):
            return -1
        at = LANES * own
        x, y, z, radii = (load16(search.x, at), load16(search.y, at), load16(search.z, at), load16(search.radii, at))
        for k in range(near):
            block = np.int64(search.near[k])
            dx, dy, dz = (_outside(search, 0, block, x), _outside(search, 1, block, y), _outside(search, 2, block, z))
            search.near_lanes[k] = below(fma(dx, dx, fma(dy, dy, dz * dz)), radii * radii)
        for k in range(near):
            block, lanes = search.near[k], np.int64(search.near_lanes[k])
            repeat_index(search.tile_block, count, LANES * block)
            count = append_lanes(search.tile_atom, count, lanes, at)
    return count


@helper
def _screen_tiles(search: Search, tiles: int) -> int:
    """List those that may hold an overlap. Rounding and wrapping can only bring atoms closer."""
    x, y, z, radii = search.coarse
    for tile in range(np.uint64(tiles)):
        atom, at = search.tile_atom[tile], search.tile_block[tile]
        dx = load_shorts(x, at) - fill_shorts(x[atom])
        dy = load_shorts(y, at) - fill_shorts(y[atom])
        dz = load_shorts(z, at) - fill_shorts(z[atom])
        contact = load_shorts(radii, at) + fill_shorts(radii[atom])
        gap = high_square(dx) + high_square(dy) + high_square(dz) - high_square(contact)
        search.suspects[tile] = negative(gap) & search.tile_lanes[tile]
    store(search.suspects, tiles, fill_shorts(0))
    hits = 0
    for tile in range(0, tiles, LANES):
        hits = append_lanes(search.hit_tile, hits, nonzero(load_shorts(search.suspects, tile)), tile)
    return hits


@helper
def _test_tile(search: Search, tile: int) -> int:
    atom, at = search.tile_atom[tile], search.tile_block[tile]
    dx = load16(search.x, at) - search.x[atom]
    dy = load16(search.y, at) - search.y[atom]
    dz = load16(search.z, at) - search.z[atom]
    contact = load16(search.radii, at) + search.radii[atom]
    return below(fma(dx, dx, fma(dy, dy, dz * dz)), contact * contact) & search.tile_lanes[tile]
