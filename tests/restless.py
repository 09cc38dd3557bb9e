"""The remcmpi command, checkpointing many times a second so that kills land inside commits too."""

from remcmpi.sampler import loop
from remcmpi_launch.main import main

loop.SAVE_SECONDS = 0.03
raise SystemExit(main())
