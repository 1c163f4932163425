"""The ``kelm`` command."""

import sys


def main() -> None:
    """Turn what a user can cause into one line and an exit code."""
    try:
        from kelm_models.cli.commands import app

        app(sys.argv[1:])
    except KeyboardInterrupt:
        print("Stopped. Run the same command to go on.", file=sys.stderr)
        sys.exit(130)
    except Exception as error:
        from optuna.exceptions import StorageInternalError

        if not isinstance(error, ValueError | OSError | MemoryError | StorageInternalError):
            raise
        from kelm_models.cli.text import printable

        print(f"Error: {printable(str(error) or 'out of memory')}", file=sys.stderr)
        sys.exit(1)
