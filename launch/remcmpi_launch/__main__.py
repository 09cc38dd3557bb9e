from remcmpi_launch.main import main

raise SystemExit(main())
