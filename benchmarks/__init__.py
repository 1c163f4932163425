"""Our speed and search quality beside peers, as ratios from one run."""
