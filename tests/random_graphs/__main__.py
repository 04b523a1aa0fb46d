import sys

from random_graphs.command import main

sys.exit(main())
