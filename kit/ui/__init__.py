"""The notebook widgets, and the launchers for JupyterLab and the standalone page."""
