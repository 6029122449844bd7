import contextlib
import logging
import shlex
import sys
import tempfile
from argparse import Namespace
from pathlib import Path

from cellwarp import _core
from cellwarp._errors import DeviceError, InputError
from cellwarp.tensorqtl.arguments import parse

logger = logging.getLogger("cellwarp")


def run(args: Namespace, command_line: list[str]) -> None:
    """The files appear together once the mode has succeeded."""
    # pandas and pyarrow are slow to import, and --help does not need them.
    from cellwarp.tensorqtl import modes
    from cellwarp.tensorqtl.writing import Files

    prefix = Path(args.output_dir, args.prefix)
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".cellwarp-tensorqtl-", dir=prefix.parent) as staging:
        with contextlib.closing(Files(Path(staging), prefix.name)) as files:
            log = logging.FileHandler(files.path(f"tensorQTL.{args.mode}.log"), encoding="utf-8")
            logger.addHandler(log)
            try:
                logger.info("cellwarp-tensorqtl %s: %s", _core.version(), shlex.join(command_line))
                getattr(modes, args.mode)(args, files)
            finally:
                logger.removeHandler(log)
                log.close()
        for file in sorted(Path(staging).iterdir()):
            logger.info("wrote %s", file.replace(prefix.parent / file.name))


def main() -> int:
    args = parse(sys.argv[1:])
    logging.basicConfig(format="%(message)s")
    logger.setLevel(logging.INFO)
    try:
        run(args, sys.argv[1:])
    except (InputError, DeviceError, OSError, MemoryError) as error:
        print(f"cellwarp-tensorqtl: error: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print("cellwarp-tensorqtl: error: cancelled", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
