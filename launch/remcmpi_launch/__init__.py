"""The `remcmpi` command."""
