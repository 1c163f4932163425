"""Population optimisers as Optuna samplers.

The names in ``__init__.pyi`` are imported on first use. A sampler thus costs little more to import
than Optuna, and the modules of :mod:`optuna_swarm.reporting` can be imported without Optuna.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
