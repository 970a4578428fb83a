"""Loading of the UI's JavaScript files."""

import re

from spooflens.app.presentation.assets import read_asset

REQUIRES_DIRECTIVE = re.compile(r"^// requires: (\S+)$", re.MULTILINE)


def load_script(name: str) -> str:
    """Return the source of a script. `tabs/score/paste` is `tabs/score/scripts/paste.js`.

    A `js_on_load` script cannot import modules, so each line `// requires: NAME` is replaced with that script's source.
    """
    return REQUIRES_DIRECTIVE.sub(lambda match: load_script(match[1]), read_asset("scripts", name))
