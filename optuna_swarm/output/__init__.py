"""Pages, figures and files, for comparisons here and for the reports of `kelm_models`."""
