"""Results go to standard output, all else to standard error. Users' text is never read as markup."""

import json

from rich.console import Console

results = Console(markup=False, emoji=False, highlight=False)
messages = Console(markup=False, emoji=False, highlight=False, stderr=True)


def print_json(result: object) -> None:
    print(json.dumps(result, indent=2, allow_nan=False))
