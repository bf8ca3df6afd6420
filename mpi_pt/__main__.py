import sys

from mpi_pt.cli.main import main

sys.exit(main())
