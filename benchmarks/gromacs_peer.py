"""The cost of a GROMACS step on one thread, with r^-6 sums in its distance restraints. GROMACS counts in nm, kJ/mol."""

import os
import resource
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from openmm_peer import KT, MASS, angles, held_dihedrals

from remcmpi.molecule import repulsion

GMX = shutil.which(os.environ.get("GMX") or "gmx")
SKIPPED = (
    "GROMACS is skipped: no gmx on PATH or in $GMX. To get it:\n"
    "  micromamba create -p DIR -c conda-forge gromacs && export GMX=DIR/bin/gmx"
)
_SHORT, _LONG = 500, 5500  # steps: the difference between two runs leaves out the set-up
_MARGIN = 1.0  # nm between the protein and the box, which the neighbour search needs
_SETTINGS = """
integrator = md
dt = 0.002
nstlist = 40
rvdw = 0.4
rcoulomb = 0.4
coulombtype = cut-off
tcoupl = v-rescale
tc-grps = system
tau-t = 1
ref-t = 300
gen-vel = yes
gen-seed = 1
ld-seed = 1
disre = simple
disre-fc = 2000
nstdisreout = 0
nstcalcenergy = 500
nstcomm = 500
"""


def version():
    return _gmx(None, "--version").partition("GROMACS version:")[2].split()[0].partition("-")[0]


def step_microseconds(problem, points):
    """CPU time, from the best of three short and three long runs. `points` (atoms, 3) are in angstrom."""
    with TemporaryDirectory() as folder:
        Path(folder, "topol.top").write_text(_topology(problem))
        Path(folder, "conf.gro").write_text(_coordinates(points))
        Path(folder, "grompp.mdp").write_text(_SETTINGS)
        _gmx(folder, "grompp")
        short, long = (min(_seconds(folder, steps) for _ in range(3)) for steps in (_SHORT, _LONG))
        last = Path(folder, "confout.gro").read_text()
    assert "nan" not in last
    return 1e6 * (long - short) / (_LONG - _SHORT)


def _gmx(folder, *words):
    done = subprocess.run([Path(GMX).absolute(), "-nobackup", *words], cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"gmx {words[0]} failed:\n{done.stderr}")
    return done.stdout


def _seconds(folder, steps):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    _gmx(folder, "mdrun", "-nt", "1", "-nb", "cpu", "-pin", "off", "-nsteps", str(steps))
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def _topology(problem):
    molecule, (data,) = problem.molecule, problem.datasets
    ideal = molecule.template / 10
    radii, kinds = np.unique(repulsion.atom_radii(molecule) / 10, return_inverse=True)
    sections = {
        "defaults": ["1 1 no"],
        # The r^-12 wall reaches kT about where our quartic one does.
        "atomtypes": [f"T{k} {MASS} 0 A 0 {KT * (1.75 * radius) ** 12}" for k, radius in enumerate(radii)],
        "moleculetype": ["protein 3"],
        "atoms": [f"{atom} T{k} 1 ALL X {atom} 0 {MASS}" for atom, k in enumerate(kinds, 1)],
        "bonds": [f"{_numbers(i, j)} 1 {np.linalg.norm(ideal[i] - ideal[j])} 2e5" for i, j in molecule.bonds],
        "angles": [f"{_numbers(*atoms)} 1 {np.degrees(angle)} 500" for atoms, angle in angles(molecule).items()],
        "dihedrals": [
            f"{_numbers(*atoms)} 2 {np.degrees(angle)} 300" for atoms, angle in held_dihedrals(molecule).items()
        ],
        # Pairs with one label are summed as r^-6. The bottom is flat up to the measured distance.
        "distance_restraints": [
            f"{_numbers(*pair)} 1 {label} 1 0 {upper} {upper + 0.1} 1"
            for label, (pairs, upper) in enumerate(zip(data.atoms, data.upper / 10, strict=True))
            for pair in pairs
        ],
        "system": ["protein"],
        "molecules": ["protein 1"],
    }
    return "".join("\n".join([f"[ {name} ]", *lines, "\n"]) for name, lines in sections.items())


def _numbers(*atoms):
    return " ".join(str(atom + 1) for atom in atoms)


def _coordinates(points):
    points = (points - points.min(0)) / 10 + _MARGIN
    lines = [f"    1ALL      X{atom:5}{x:8.3f}{y:8.3f}{z:8.3f}" for atom, (x, y, z) in enumerate(points, 1)]
    return "\n".join(["protein", str(len(points)), *lines, " ".join(map(str, points.max(0) + _MARGIN)), ""])
