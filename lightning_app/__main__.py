import sys

from lightning_app.main import main

sys.exit(main())
