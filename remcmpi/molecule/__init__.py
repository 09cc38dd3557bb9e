"""A protein in torsion space: residues, topology, kinematics and repulsion."""
