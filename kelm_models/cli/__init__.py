"""The ``kelm`` command."""

import atexit
import gc
import sys

# The default of 2,000 makes the collector search the libraries again and again as they load.
_OBJECTS_PER_COLLECTION = 50_000


def main() -> None:
    """Run the command. An error that a user can cause becomes one line and an exit code."""
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    atexit.register(gc.freeze)  # A last search for garbage would only delay the exit.
    try:
        from kelm_models.cli.commands import app

        app(sys.argv[1:])
    except KeyboardInterrupt:
        print("Stopped. Run the same command to go on.", file=sys.stderr)
        sys.exit(130)
    except Exception as error:
        from cyclopts import CycloptsError
        from optuna.exceptions import StorageInternalError

        from optuna_swarm.reporting.passwords import hide_passwords
        from optuna_swarm.reporting.tables import printable

        expected = ValueError | OSError | MemoryError | CycloptsError | StorageInternalError
        if not isinstance(error, expected):
            raise
        message = str(error) or "Out of memory."
        if type(error) is StorageInternalError and error.__cause__:  # Optuna's text names no cause
            message = f"The storage failed: {str(error.__cause__).splitlines()[0]}"
        print(f"Error: {printable(hide_passwords(message))}", file=sys.stderr)
        sys.exit(1)
