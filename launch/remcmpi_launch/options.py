"""The commands and their options, written once for both the command line and run files."""

from pathlib import Path

from remcmpi_launch.instrument_options import INSTRUMENT_COMMANDS
from remcmpi_launch.vocabulary import (
    OUT,
    RANKS,
    RESUME,
    SEED,
    Command,
    Option,
    count,
    grid,
    items,
    label,
    limit,
    minimised_weight,
    number,
    on_or_off,
    sbatch_option,
    seconds,
    seeds,
    weight,
    whole,
)

_FOLDER = Option("folder", Path, "DIR", "the run's folder", required=True)
_JSON = Option("--json", None, "", "print JSON alone")
_DATA = (
    Option("inputs", Path, "INPUT", "restraint and sequence files, or a .toml run file", many=True, required=True),
    Option("--sequence", Path, "FILE", "default: the one in the inputs; coordinates are not used"),
    Option("--first-residue", items, "N", "number the sequence from here; with commas, for each chain"),
    Option("--use", items, "KINDS", "of noe,hbond,metal,distance,dihedral,jcoupling,rdc,fret (default: all)"),
    Option("--unambiguous", None, "", "drop distances in which a selection spans several residues"),
    Option("--prior", str, "full|repulsion", "with torsion statistics and cohesion (the default), or repulsion alone"),
    Option("--likelihood", str, "lognormal|gaussian|bounds", "of the distances (default: their numbers decide)"),
    Option("--outliers", on_or_off, "on|off", "infer which distances are false (default: on)"),
    Option("--disulfide", str, "173-186", "bridge two cysteines; repeatable, or with commas", many=True),
    Option("--cis", str, "13", "the residue after a cis peptide bond; repeatable, or with commas", many=True),
    Option("--without", str, "NAME", "leave out residues or ligands of this name, and their restraints", many=True),
)
_MINIMISING = (*_DATA, OUT, RANKS, SEED, RESUME)
_GRID = Option("--grid", grid, "W,W,...", "the fixed weights (default: around the inferred one)")
_REFERENCE = Option("--reference", Path, "FILE", "a structure to give the RMSD to")
_GOALS = (
    RANKS,
    Option("--sweeps", whole, "N", "the run's total after warm-up (default: until it has converged)"),
    Option("--ess", count, "N", "the effective sample size that convergence needs (default: 200)"),
    Option("--time", seconds, "10m", "stop after this long, with a checkpoint"),
)

COMMANDS = {
    "demo": Command(
        "fold a small protein from simulated NOEs, and compare with the answer",
        (Option("--out", Path, "DIR", "default: remcmpi-demo"), RANKS, SEED, RESUME),
        long=True,
    ),
    "fetch": Command(
        "get an entry's restraints and sequence from the wwPDB",
        (
            Option("pdb_id", str, "PDB_ID", "such as 1d3z", required=True),
            Option("--out", Path, "DIR", "default: a folder named after the entry"),
        ),
    ),
    "check": Command(
        "read the inputs, and say what would be used",
        (*_DATA, Option("--structure", Path, "FILE", "give each data set's n/chi2 on this file's first model"), _JSON),
    ),
    "run": Command(
        "sample the posterior of a structure and of its data's weights",
        (
            *_DATA,
            OUT,
            Option("--start", Path, "FILE", "refine these coordinates, instead of folding from random torsions"),
            *_GOALS,
            SEED,
            Option("--replicas", count, "N", "of all ladders together; switches their growth off"),
            Option("--ladders", count, "N", "independent ladders, at least 4"),
            Option("--warmup", whole, "N", "sweeps in a round of warm-up; switches growth off"),
            Option("--hottest", number, "BETA", "the likelihood's power on the last rung; 0 gives the evidence"),
            Option("--unfold", None, "", "long ladders, on which the chain unfolds and folds again"),
            Option(
                "--weights",
                weight,
                "gibbs|marginal|NUMBER",
                "sample them (the default), integrate them out or fix them",
            ),
            Option("--store", str, "zarr|hdf5", "default: zarr"),
            Option("--keep-hot", None, "", "store the hot rungs' torsions too"),
            RESUME,
        ),
        long=True,
    ),
    "resume": Command("go on with a run, or extend a finished one", (_FOLDER, *_GOALS), long=True),
    "anneal": Command(
        "minimise a conventional bundle of conformers, which is quick and is no posterior",
        (
            *_MINIMISING,
            Option("--models", count, "N", "default: 20"),
            Option("--weights", minimised_weight, "joint|marginal|NUMBER", "the energy to minimise (default: joint)"),
        ),
        long=True,
        method="anneal",
    ),
    "crossvalidate": Command(
        "free R and test residuals over a grid of fixed weights",
        (*_MINIMISING, Option("--folds", count, "N", "default: 10"), _GRID),
        long=True,
        method="crossvalidate",
    ),
    "scan": Command(
        "the structures' quality over a grid of fixed weights",
        (*_MINIMISING, Option("--models", count, "N", "at each weight (default: 10)"), _GRID, _REFERENCE),
        long=True,
        method="scan",
    ),
    "status": Command("say how far a run has come", (_FOLDER, _JSON)),
    "summary": Command("convergence, weights and spread", (_FOLDER, _JSON)),
    "export": Command(
        "write models, a trajectory, the posterior, a table or the restraints",
        (
            _FOLDER,
            Option("file", Path, "FILE", "its suffix is the format: .pdb .cif .dcd .xtc .nc .csv .nef", required=True),
            Option("--models", count, "N", "default: 20 draws, or every annealed conformer"),
            Option("--table", str, "NAME", "for .csv: restraints (the default), residues, weights or draws"),
        ),
    ),
    "report": Command("write DIR/report.html, which works offline", (_FOLDER, _REFERENCE)),
    **INSTRUMENT_COMMANDS,
}
LONG_COMMANDS = [name for name, command in COMMANDS.items() if command.long]

# Apart from the others: its options come before another command, and in a run file's [slurm] table.
SUBMIT = Command(
    "queue a long command as a SLURM job, which checkpoints and requeues before its time limit",
    (
        Option("--account", label, "NAME", "the account to charge"),
        Option("--partition", label, "NAME", "default: the cluster's"),
        Option("--time", limit, "12h", "the limit of each stretch of the job (default: the partition's)"),
        Option("--nodes", count, "N", "default: as many as the tasks need"),
        Option("--tasks", count, "N", "MPI ranks (default: the command's --ranks, or one a replica, or 8 to train)"),
        Option("--gpus", label, "[TYPE:]N", "for the whole job"),
        Option("--job-name", label, "NAME", "default: remcmpi-COMMAND"),
        Option("--setup", str, "LINE", "shell to run first, such as a module load; repeatable", many=True),
        Option("--sbatch", sbatch_option, "NAME[=VALUE]", "any other sbatch option; repeatable", many=True),
        Option("--seeds", seeds, "1-8", "an array with a run for each seed, in DIR/seed-N"),
        Option("--mpi", label, "PLUGIN", "for srun (default: pmix for Open MPI, or else pmi2)"),
        Option("--requeues", whole, "N", "how often the job may go back into the queue (default: 10)"),
        Option("--print", None, "", "print the script, and submit nothing"),
    ),
)
