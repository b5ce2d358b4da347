"""Random well-typed Relay programs: draw them, run them on TVM, and judge the results."""

import lazy_loader

# The public names are in __init__.pyi. Loading them on first use keeps `import kit` quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
