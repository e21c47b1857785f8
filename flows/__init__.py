"""Prefect flows, the DVC stages and the command line. Installed as `csiloc_flows`."""
