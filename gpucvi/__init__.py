"""Which clustering of your data to trust: validity indices, selection and consensus."""

import lazy_loader

__version__ = "0.4.1"

# The public names are listed in __init__.pyi, one a line, and each is imported on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
