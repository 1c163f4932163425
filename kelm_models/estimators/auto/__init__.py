"""The ``auto`` model: an average of KELMs whose kernels weigh and transform each feature."""
