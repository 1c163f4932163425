"""Sentences for the user that a report can show in another language."""

from optuna_swarm.reporting import messages
from optuna_swarm.reporting.messages import joined, translated

__all__ = ["Message", "joined", "translated"]


class Message(messages.Message):
    """A message whose translation is in this package's catalogue."""

    package = "kelm_models"
