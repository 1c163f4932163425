"""Sphinx settings for the manual and the API reference."""

import inspect

project = "optuna-swarm"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
html_theme = "furo"
html_title = project
html_show_copyright = False
templates_path = ["templates"]
exclude_patterns = ["templates"]
myst_heading_anchors = 3
napoleon_use_ivar = True
strip_signature_backslash = True  # keeps the underscore at the end of `study_`
autodoc_typehints = "none"

PACKAGES = "optuna_swarm", "kelm_models"


def skip_member(app, what, name, member, skip, options):
    """Show our methods that have a reference entry, which hides those meant for subclasses."""
    if name.startswith("_") or what != "class" or not callable(member):
        return None
    if not getattr(member, "__module__", "").startswith(PACKAGES):
        return True
    docstring = inspect.getdoc(member) or ""
    is_model_method = member.__module__.startswith("kelm_models")
    return not docstring or (is_model_method and "Args:" not in docstring)


def setup(app):
    app.connect("autodoc-skip-member", skip_member)
