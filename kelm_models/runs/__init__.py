"""Run folders: from a file to a stored model, and from that model to predictions."""
