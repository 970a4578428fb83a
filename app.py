"""Start the web app. Takes the options of `spooflens serve`."""

import sys

from spooflens.app.cli.main import main

if __name__ == "__main__":
    sys.argv.insert(1, "serve")
    main()
