"""Print, as JSON, the delimiter that CleverCSV finds in each of the texts given as JSON on standard input."""

import json
import sys

import clevercsv


def find_delimiter(text):
    try:
        dialect = clevercsv.Detector().detect(text)
    except clevercsv.exceptions.Error:
        return None
    return dialect and dialect.delimiter


print(json.dumps([find_delimiter(text) for text in json.load(sys.stdin)]))
