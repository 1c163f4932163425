"""How much memory this process can still take."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_OWN_CGROUPS = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")
# By controller: the files with the limit and the usage, and the statistic of the file cache that
# the kernel would give up. Version 2 of cgroups has no controller name.
_CGROUP_FILES = {
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


def available_memory() -> int:
    """In bytes. psutil sees the whole machine, of which a container may get only a part."""
    return min([psutil.virtual_memory().available, *_room_in_cgroups()])


def _room_in_cgroups() -> Iterator[int]:
    """What is left under the limit of the process's own cgroup, and of each one above it."""
    lines = _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else []
    for _, controller, path in (line.split(":", 2) for line in lines):
        if controller not in _CGROUP_FILES:
            continue
        limit, usage, cache = _CGROUP_FILES[controller]
        own = Path(path.lstrip("/"))
        for group in (_CGROUP_ROOT / controller / part for part in (own, *own.parents)):
            # A container hides the groups above it, and a group without a limit says "max".
            with suppress(OSError, ValueError):
                room = int((group / limit).read_text()) - int((group / usage).read_text())
                with suppress(OSError, ValueError):
                    words = (group / "memory.stat").read_text().split()
                    room += int(words[words.index(cache) + 1])
                yield max(room, 0)
