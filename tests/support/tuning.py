"""Reading what a tuning run has recorded."""

import json


def records_in(path):
    return [json.loads(line) for line in path.read_text().splitlines()]
