"""Hubbub with a system clock that is ahead by the seconds in the file `clock-offset`."""

import os
import time
from pathlib import Path

OFFSET_FILE_NAME = "clock-offset"

if __name__ == "__main__":
    get_real_time = time.time
    offset_path = Path(os.environ["HUBBUB_DATA"]).with_name(OFFSET_FILE_NAME)
    time.time = lambda: get_real_time() + int(offset_path.read_text() or 0)

    from hubbub.services.app.cli.main import main  # after the patch: modules bind `time.time`

    main()
