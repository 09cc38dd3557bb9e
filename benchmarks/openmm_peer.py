"""Ubiquitin in OpenMM's CPU platform: the cost of a step, and simulated annealing. OpenMM counts in nm and kJ/mol."""

import time
from itertools import combinations

import common
import numpy as np
import openmm

from remcmpi.molecule import repulsion
from remcmpi.molecule.angles import neighbours
from remcmpi.molecule.geometry import dihedral, unit
from remcmpi.molecule.kinematics import coordinates

INPUTS = [common.UBIQUITIN / "1D3Z.mr", common.UBIQUITIN / "1D3Z.pdb"]
MODEL = {"use": ("noe",), "unambiguous": True, "prior": "repulsion", "outliers": False}  # the paper's, as the peers' is
KT = 2.494  # kJ/mol
MASS = 12.0  # of every atom, so that hydrogens do not limit the step. More would only rescale time
WALL = repulsion.STIFFNESS * KT * 1e4
CPU = openmm.Platform.getPlatformByName("CPU")

LOG_HARMONIC = "0.5*log(r/d)^2"
SOFT_SQUARE = "sqrt(1+100*max(0,r-d)^2)"  # for folding: its pull does not fade with distance, as a logarithm's does
SPRING, BEND, TWIST = 6e4, 300.0, 100.0
STEP, FRICTION = 0.008, 1.0  # ps, 1/ps. A step of 0.010 blows up
# Steps; then, from first to last: kelvin, the restraints' weight, and the share of the full repulsion.
# Shorter schedules fail more often.
STAGES = [
    (800, (500, 500), (1.5, 3), None),  # gently, since the collapse heats the chain
    (1000, (1000, 1000), (3, 10), None),
    (2200, (1000, 100), (10, 10), (1e-3, 0.1)),
]
_BLOCK = 100  # steps between changes of the schedule
_OVERHANG = 0.4  # angstrom: how much further off a group's carbon is than its protons


def angles(molecule):
    """Triples of atoms with the apex in the middle, and their ideal angles in radians."""
    triples = [(a, b, c) for b, bonded in enumerate(neighbours(molecule)) for a, c in combinations(bonded, 2)]
    first, apex, last = molecule.template[np.transpose(triples)]
    return dict(zip(triples, np.arccos((unit(first - apex) * unit(last - apex)).sum(1)), strict=True))


def held_dihedrals(molecule):
    """Quadruples that keep each centre's hand or plane, peptide bonds and rings; and their ideal values in radians."""
    bonded, turning = neighbours(molecule), {frozenset(axis) for axis in molecule.torsion_atoms[:, 1:3].tolist()}
    rotors = molecule.torsion_atoms[molecule.torsion_names == "rotor", 2]  # a methyl's hand is of no account
    centres = [(atom, *others[:3]) for atom, others in enumerate(bonded) if len(others) > 2 and atom not in rotors]
    held = centres + [
        (min(set(bonded[b]) - {c}), b, c, min(set(bonded[c]) - {b}))
        for b, c in molecule.bonds.tolist()
        if len(bonded[b]) > 1 and len(bonded[c]) > 1 and frozenset((b, c)) not in turning
    ]
    return dict(zip(held, dihedral(*molecule.template[np.transpose(held)]), strict=True))


def step_microseconds(problem, points):
    """OpenMM at its quickest: springs across angles, no dihedrals, each restraint's nearest pair, best of ten."""
    molecule, (data,), times = problem.molecule, problem.datasets, []
    springs = [*molecule.bonds.tolist(), *((a, c) for a, _, c in angles(molecule))]
    nearest = [
        pairs[np.linalg.norm(points[pairs[:, 0]] - points[pairs[:, 1]], axis=1).argmin()] for pairs in data.atoms
    ]
    for integrator in openmm.VerletIntegrator(0.002), openmm.LangevinMiddleIntegrator(300, 1, 0.002):
        forces = _springs(molecule, springs, 2e5), _walls(molecule), _restraints(LOG_HARMONIC, nearest, data.upper)
        context = _context(molecule, forces, integrator)
        context.setPositions(points / 10)
        context.setVelocitiesToTemperature(300, 1)
        for _ in range(5):
            start = time.process_time()
            integrator.step(2000)
            times.append(1e6 * (time.process_time() - start) / 2000)
        assert np.isfinite(context.getState(getEnergy=True).getPotentialEnergy()._value)
    return min(times)


def annealed(problem, tries, seed=1):
    """Yields conformers (atoms, 3) in angstrom, each from an extended chain. One that blew up is NaN."""
    molecule, random = problem.molecule, np.random.default_rng(seed)
    stages = []
    for stage in STAGES:
        # Even at zero strength the repulsion would cost most of a step, so a stage without it has its own context.
        forces = *_geometry(molecule), _pseudo_restraints(problem)
        integrator = openmm.LangevinMiddleIntegrator(300, FRICTION, STEP)
        integrator.setRandomNumberSeed(int(random.integers(1, 2**31)))
        stages.append((_context(molecule, [*forces, _walls(molecule)] if stage[3] else forces, integrator), *stage))
    for _ in range(tries):
        points = _extended_chain(molecule, random)
        try:
            for stage in stages:
                points = _run_stage(points, *stage)
        except openmm.OpenMMException:
            points = np.full_like(points, np.nan)
        yield points


def _run_stage(points, context, steps, kelvin, weight, share):
    integrator = context.getIntegrator()
    context.setPositions(points / 10)
    context.setVelocities(np.zeros_like(points))
    for done in np.linspace(0, 1, steps // _BLOCK):
        integrator.setTemperature(_between(*kelvin, done))
        context.setParameter("weight", _between(*weight, done))
        if share:
            context.setParameter("share", _between(*share, done))
        integrator.step(_BLOCK)
    return 10 * context.getState(getPositions=True).getPositions(asNumpy=True)._value


def _between(first, last, done):
    return first * (last / first) ** done


def _extended_chain(molecule, random):
    names = molecule.torsion_names
    degrees = np.select([names == "phi", names == "psi"], [-120, 140], 180) + random.normal(0, 15, len(names))
    return coordinates(molecule, np.radians(degrees)).astype(float)


def _context(molecule, forces, integrator):
    system = openmm.System()
    for _ in molecule.names:
        system.addParticle(MASS)
    for force in forces:
        system.addForce(force)
    return openmm.Context(system, integrator, CPU, {"Threads": "1"})


def _springs(molecule, pairs, stiffness):
    force, ideal = openmm.HarmonicBondForce(), molecule.template
    for i, j in pairs:
        force.addBond(i, j, np.linalg.norm(ideal[i] - ideal[j]) / 10, stiffness)
    return force


def _geometry(molecule):
    """As soft as holds when hot, for a long step. Springs across angles cost hardly less, and are less stable."""
    bends, twists = openmm.HarmonicAngleForce(), openmm.PeriodicTorsionForce()
    for atoms, ideal in angles(molecule).items():
        bends.addAngle(*atoms, ideal, BEND)
    for atoms, ideal in held_dihedrals(molecule).items():
        twists.addTorsion(*atoms, 1, ideal + np.pi, TWIST)
    return _springs(molecule, molecule.bonds.tolist(), SPRING), bends, twists


def _walls(molecule):
    force = openmm.CustomNonbondedForce(f"share*{WALL}*max(0,a1+a2-r)^4")
    force.addGlobalParameter("share", 1.0)
    force.addPerParticleParameter("a")
    force.setNonbondedMethod(force.CutoffNonPeriodic)
    force.setCutoffDistance(0.37)
    for radius in repulsion.atom_radii(molecule):
        force.addParticle([radius / 10])
    force.createExclusionsFromBonds(molecule.bonds.tolist(), 3)
    return force


def _restraints(shape, pairs, lengths):
    force = openmm.CustomBondForce(f"weight*{KT}*{shape}")
    force.addGlobalParameter("weight", 50.0)
    force.addPerBondParameter("d")
    for (i, j), length in zip(pairs, lengths, strict=True):
        force.addBond(int(i), int(j), [length / 10])
    return force


def _pseudo_restraints(problem):
    """One pair for each restraint, since r^-6 sums make a step seven times as dear."""
    (data,) = problem.datasets
    ends = [[_pseudo_atom(problem.molecule, group) for group in pairs.T] for pairs in data.atoms]
    # Each of n equal terms of an r^-6 sum stands for a longer distance than the sum does.
    lengths = [
        measured * len(pairs) ** (1 / 6) + _OVERHANG * sum(end not in pairs for end in pair)
        for pairs, measured, pair in zip(data.atoms, data.upper, ends, strict=True)
    ]
    return _restraints(SOFT_SQUARE, ends, lengths)


def _pseudo_atom(molecule, group):
    """The atom nearest the group's centre: a lone proton itself, or else a carbon that carries the protons."""
    if len(set(group)) == 1:
        return group[0]
    heavy = np.flatnonzero((molecule.elements != "H") & (molecule.residue_index == molecule.residue_index[group[0]]))
    return heavy[np.linalg.norm(molecule.template[heavy] - molecule.template[group].mean(0), axis=1).argmin()]
