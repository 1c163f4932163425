"""Sphinx settings for the manual and the API reference."""

import inspect

import kelm_models
import optuna_swarm

project = "optuna-swarm"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
html_theme = "furo"
html_title = project
html_show_copyright = False
templates_path = ["templates"]
exclude_patterns = ["templates"]
myst_heading_anchors = 3
napoleon_use_ivar = True
autodoc_typehints = "none"
autodoc_preserve_defaults = True

# The reference lists whatever the packages export.
autosummary_ignore_module_all = False
autosummary_generate_overwrite = True
PACKAGES = optuna_swarm.__name__, kelm_models.__name__
# Of scikit-learn's inherited methods, only these are shown.
FROM_SCIKIT_LEARN = ("score", "get_params", "set_params")


def skip_member(app, what, name, member, skip, options):
    """Show our methods that have a reference entry, which hides those meant for subclasses."""
    if name.startswith("_") or what != "class" or not callable(member):
        return skip
    if not getattr(member, "__module__", "").startswith(PACKAGES):
        return name not in FROM_SCIKIT_LEARN
    docstring = inspect.getdoc(member) or ""
    is_model_method = member.__module__.startswith("kelm_models")
    return not docstring or (is_model_method and "Args:" not in docstring)


def setup(app):
    app.connect("autodoc-skip-member", skip_member)
