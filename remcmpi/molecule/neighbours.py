"""Find every pair of overlapping atoms, afresh at each step.

Sixteen consecutive atoms make a block. Boxes around the blocks prune pairs of blocks, then atoms against
blocks; the tiles that remain, one atom against one block, are tested exactly. No list outlives a call,
so the result and its order depend on the coordinates alone.

Testing and listing are separate loops: a store whose place depends on a test would hold up the next test's loads.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from remcmpi.compiled.cache import helper
from remcmpi.compiled.kernels import Indices, Singles
from remcmpi.compiled.vectors import (
    LANES,
    aligned,
    append_lanes,
    below,
    fill16,
    fma,
    highest,
    load16,
    lowest,
    maximum,
    minimum,
    padded,
    repeat_index,
    store,
)
from remcmpi.molecule.pairs import Pairs, columns, four_points

# Ten times what a folded protein needs. Only a collapsed chain of enormous energy has more.
_TILES_PER_ATOM = 64
_ALL = 2**LANES - 1


class Search(NamedTuple):
    """Tiles that hold an excluded pair are always tested. They stand first in the list."""

    x: Singles  # scratch (padded atoms,)
    y: Singles
    z: Singles
    radii: Singles  # (padded atoms,) angstrom
    boxes: Singles  # scratch (6 * padded blocks,) the low x, y, z, then the high
    searched: Indices  # (blocks * padded blocks / 16,) bits of the later blocks that share no exclusion
    near: Indices  # scratch (padded blocks + 16,)
    near_lanes: Indices  # scratch: bits of the atoms that reach each of those blocks
    fixed_tiles: int
    tile_atom: Indices
    tile_block: Indices  # the block's first atom
    tile_lanes: Indices  # bits of the pairs that count
    hit_tile: Indices  # scratch
    hit_lanes: Singles  # scratch: each tile's bits, as a number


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
    return Search(
        x=x,
        y=y,
        z=z,
        radii=aligned(np.pad(radii, (0, size - count))),
        boxes=aligned(np.zeros(6 * padded(blocks))),
        searched=np.packbits(searched, bitorder="little").view("<u2").astype(np.uint32),
        near=np.zeros(padded(blocks) + LANES, np.uint32),
        near_lanes=np.zeros(padded(blocks), np.uint32),
        fixed_tiles=len(tiles),
        tile_atom=table[0],
        tile_block=table[1],
        tile_lanes=table[2],
        hit_tile=np.zeros(table.shape[1], np.uint32),
        hit_lanes=np.zeros(table.shape[1], np.float32),
    )


@helper
def find_overlaps(search: Search, positions: Singles, pairs: Pairs, count: int) -> int:
    """Append the overlapping pairs, as plain atom indices, after the first `count`.

    Returns the new count, or -1 if there is no room for them.
    """
    _measure_blocks(search, positions)
    tiles = _find_tiles(search)
    if tiles < 0:
        return -1
    for hit in range(_test_tiles(search, tiles)):
        if count + 2 * LANES > len(pairs.first):
            return -1
        tile = search.hit_tile[hit]
        repeat_index(pairs.first, count, search.tile_atom[tile])
        count = append_lanes(pairs.second, count, np.int64(search.hit_lanes[tile]), search.tile_block[tile])
    return count


@helper
def _every_fourth_point(positions: Singles, atom: int) -> Any:
    return four_points(positions, (4 * atom, 4 * atom + 16, 4 * atom + 32, 4 * atom + 48))


@helper
def _measure_blocks(search: Search, positions: Singles) -> None:
    stride = len(search.boxes) // 6
    for block in range(len(search.x) // LANES):
        at = LANES * block
        a, b = _every_fourth_point(positions, at), _every_fourth_point(positions, at + 1)
        x, y, z = columns(a, b, _every_fourth_point(positions, at + 2), _every_fourth_point(positions, at + 3))
        store(search.x, at, x)
        store(search.y, at, y)
        store(search.z, at, z)
        radii = load16(search.radii, at)
        for axis, v in enumerate((x, y, z)):
            search.boxes[np.uint64(axis * stride + block)] = lowest(v - radii)
            search.boxes[np.uint64((axis + 3) * stride + block)] = highest(v + radii)


@helper
def _extent(search: Search, axis: int, block: int) -> tuple[float, float]:
    stride = len(search.boxes) // 6
    return search.boxes[np.uint64(axis * stride + block)], search.boxes[np.uint64((axis + 3) * stride + block)]


@helper
def _outside(search: Search, axis: int, block: int, v: Any) -> Any:
    low, high = _extent(search, axis, block)
    return v - minimum(maximum(v, low), high)


@helper
def _find_near_blocks(search: Search, own: int) -> int:
    stride = len(search.boxes) // 6
    count = 0
    for at in range(own & -LANES, stride, LANES):
        lanes = np.int64(search.searched[np.uint64((own * stride + at) >> 4)])
        for axis in range(3):
            low, high = _extent(search, axis, own)
            lanes &= below(load16(search.boxes, axis * stride + at), high)
            lanes &= below(low, load16(search.boxes, (axis + 3) * stride + at))
        count = append_lanes(search.near, count, lanes, at)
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
def _test_tiles(search: Search, tiles: int) -> int:
    for tile in range(np.uint64(tiles)):
        atom, at = search.tile_atom[tile], search.tile_block[tile]
        dx = load16(search.x, at) - search.x[atom]
        dy = load16(search.y, at) - search.y[atom]
        dz = load16(search.z, at) - search.z[atom]
        contact = load16(search.radii, at) + search.radii[atom]
        lanes = below(fma(dx, dx, fma(dy, dy, dz * dz)), contact * contact) & search.tile_lanes[tile]
        search.hit_lanes[tile] = np.int32(lanes)
    store(search.hit_lanes, tiles, fill16(0.0))
    hits = 0
    for tile in range(0, tiles, LANES):
        hits = append_lanes(search.hit_tile, hits, below(0.0, load16(search.hit_lanes, tile)), tile)
    return hits
