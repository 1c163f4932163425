"""Kernel extreme learning machines and their kin, tuned through Optuna studies.

The names in ``__init__.pyi`` are imported on first use, so the command starts without scikit-learn.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
