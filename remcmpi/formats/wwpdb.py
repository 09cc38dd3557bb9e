"""Fetch an entry's restraints and sequence from the wwPDB archive, or from a mirror of it."""

import gzip
import io
import os
import re
import time
import urllib.error
import urllib.request
import zlib
from collections.abc import Callable, Mapping
from http.client import HTTPException, HTTPResponse
from pathlib import Path

from remcmpi.errors import InputError
from remcmpi.formats.nef import read_nef
from remcmpi.formats.nmrstar import read_nmrstar
from remcmpi.formats.records import MAX_CHARACTERS, Contents, Text
from remcmpi.store.atomic import clear_scratch, write_files

DEFAULT_SERVER = "https://files.wwpdb.org"
SERVER_VARIABLE = "REMCMPI_WWPDB"
MAX_BYTES = 50_000_000  # of one gzipped file
TIMEOUT = 30.0  # seconds without an answer
DEADLINE = 600.0  # seconds for one file

# Folder and ending, best first. The last is the deposit as it came, in any program's format and without a sequence.
_RESTRAINTS: tuple[tuple[str, str, Callable[[Text], Contents] | None], ...] = (
    ("nmr_data", "_nmr-data.nef.gz", read_nef),
    ("nmr_data", "_nmr-data.str.gz", read_nmrstar),
    ("nmr_restraints_v2", "_mr.str.gz", read_nmrstar),
    ("nmr_restraints", ".mr.gz", None),
)
_ID = re.compile(r"(?:pdb_0000)?([1-9][a-z0-9]{3})")
_PAST_THE_HEADER = re.compile(r"^[ \t]*+[^*\s]", re.MULTILINE)


def fetch_entry(pdb_id: str, out: Path | None = None, server: str | None = None) -> list[Path]:
    """Save the entry's best file of restraints, and its mmCIF file if that one lacks the sequence.

    `out` is a folder, by default named after the entry. Either every file is written or none is.
    """
    code = _code(pdb_id)
    root = _root(server or os.environ.get(SERVER_VARIABLE) or DEFAULT_SERVER)
    name, content, has_sequence = _restraints(root, code)
    files = {name: content}
    if not has_sequence:
        url = _url(root, "mmCIF", f"{code}.cif.gz")
        if (coordinates := _download(url)) is None:
            raise InputError(f"entry {code} has restraints but no sequence: {url} is missing")
        _unzipped(coordinates, url)
        files[f"{code}.cif.gz"] = coordinates
    return _save(Path(code) if out is None else out, code, files)


def _code(pdb_id: str) -> str:
    if not (found := _ID.fullmatch(pdb_id.strip().lower())):
        raise InputError(f"{pdb_id!r} is not a PDB id such as 1d3z or pdb_00001d3z")
    return found[1]


def _root(server: str) -> str:
    if not re.fullmatch(r"https?://[^\s/?#]+[^\s?#]*+", server, re.IGNORECASE):
        raise InputError(f"the server {server!r} is not an address such as {DEFAULT_SERVER}")
    return f"{server.rstrip('/')}/pub/pdb/data/structures/divided"


def _url(root: str, folder: str, name: str) -> str:
    return f"{root}/{folder}/{name[1:3]}/{name}"


def _restraints(root: str, code: str) -> tuple[str, bytes, bool]:
    """The name and content of the first file that holds restraints, and whether it has the sequence."""
    unreadable = []
    for folder, ending, read in _RESTRAINTS:
        if (content := _download(url := _url(root, folder, name := code + ending))) is None:
            continue
        text = Text(Path(name), _unzipped(content, url))
        if read is None:
            if _PAST_THE_HEADER.search(text.content):
                return name, content, False
            continue
        try:
            if (contents := read(text)).lists:
                return name, content, contents.chemistry is not None
        except InputError as error:
            unreadable.append(error)
    if unreadable:
        raise InputError(f"the restraints of entry {code} cannot be read: {unreadable[0]}")
    if _download(_url(root, "mmCIF", f"{code}.cif.gz"), method="HEAD") is None:
        raise InputError(f"there is no entry {code} under {root}; it may be obsolete or not yet released")
    raise InputError(f"no NMR restraints were deposited with entry {code}")


def _download(url: str, method: str = "GET") -> bytes | None:
    """None if the server has no such file."""
    try:
        request = urllib.request.Request(url, headers={"User-Agent": "remcmpi"}, method=method)
        with urllib.request.urlopen(request, timeout=TIMEOUT) as response:
            return _body(response, url)
    except InputError:
        raise
    except urllib.error.HTTPError as error:
        error.close()
        if error.code in (404, 410):
            return None
        raise InputError(f"the server answered {error.code} {error.reason}", url) from None
    except (OSError, HTTPException, ValueError) as error:
        raise InputError(f"cannot be fetched: {getattr(error, 'reason', error)}", url) from None


def _body(response: HTTPResponse, url: str) -> bytes:
    deadline = time.monotonic() + DEADLINE
    body = bytearray()
    while chunk := response.read1(2**16):
        body += chunk
        if len(body) > MAX_BYTES:
            raise InputError(f"is larger than the limit of {MAX_BYTES:,} bytes", url)
        if time.monotonic() > deadline:
            raise InputError(f"did not arrive within {DEADLINE:g} seconds", url)
    if response.length:
        raise InputError(f"was cut short, with {response.length:,} bytes to go; try again", url)
    return bytes(body)


def _unzipped(content: bytes, url: str) -> str:
    try:
        with gzip.open(io.BytesIO(content), "rt", encoding="utf-8-sig", errors="replace") as file:
            text = file.read(MAX_CHARACTERS + 1)
    except OSError, EOFError, zlib.error:
        text = ""
    if not text:
        raise InputError("is cut short, or is not a gzip file; try again", url)
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"unpacks to more than the limit of {MAX_CHARACTERS:,} characters", url)
    return text


def _save(folder: Path, code: str, files: Mapping[str, bytes]) -> list[Path]:
    try:
        _refuse_conflicts(folder, code, files)
        folder.mkdir(parents=True, exist_ok=True)
        try:
            write_files(folder, {name: content for name, content in files.items() if not (folder / name).exists()})
        finally:
            clear_scratch(folder)
    except OSError as error:
        raise InputError(f"cannot be written: {error.strerror or error}", folder) from None
    return [folder / name for name in files]


def _refuse_conflicts(folder: Path, code: str, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        if (folder / name).exists() and (folder / name).read_bytes() != content:
            raise InputError("exists, and differs from the archive's; move it or choose another folder", folder / name)
    for _, ending, _ in _RESTRAINTS:
        if (other := folder / (code + ending)).exists() and other.name not in files:
            raise InputError(
                "has the same restraints, which would count twice; move it or choose another folder", other
            )
