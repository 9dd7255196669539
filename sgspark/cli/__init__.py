"""The `sgspark` command."""
