"""Files from each stored format, made from generated data. Never write them again."""
