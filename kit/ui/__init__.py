"""The notebook's widgets, and the launcher that opens JupyterLab on them."""
