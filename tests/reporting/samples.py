"""Small data and fits that the tests of pages, figures and exports share."""

from functools import cache

import numpy as np
import pandas as pd

import hdscale

# Labels that a page, a figure or a spreadsheet could take for code.
ODD = [
    "<script>alert(1)</script>",
    "=1+1",
    "$x^$",
    "bell\x07",
    "bell\x08",
    "bell\\x07",
    "\u6771\u4eac",
    "\u041c\u043e\u0441\u043a\u0432\u0430",
    "\u0627\u0644\u0642\u0627\u0647\u0631\u0629",
    '"><img src=x>',
    "_under {{7*7}}",
    "\u202e\uffff<!--",
]


@cache
def chain():
    values = hdscale.simulate.gaussian(600, 12, graph="chain", weight=0.4).data.values
    return pd.DataFrame(values, columns=list("abcdefghijkl"))


@cache
def odd_graph():
    nodes = pd.DataFrame({"<b>kind": ["</script><i>", "_$y_$"] * 6}, index=ODD)
    return hdscale.select_graph(chain().set_axis(ODD, axis=1), nodes=nodes, path=4)


@cache
def ratings():
    return hdscale.simulate.ratings(150, 40, 3000, rank=3, noise=0.3)


@cache
def table():
    return hdscale.simulate.low_rank_sparse(150, 40, rank=2, outliers=0.03, noise=0.1)


def clip(*channels):
    frames = np.tile(
        np.random.default_rng(0).integers(40, 120, (9, 14, *channels), np.uint8), (24, 1, 1, *[1] * len(channels))
    )
    for at in range(24):
        frames[at, at % 7 : at % 7 + 2, at // 2 : at // 2 + 2] = 250
    return frames


def markov():
    return hdscale.chain_model([[0.9, 0.1], [0.2, 0.8]], emission=[[0.8, 0.2], [0.3, 0.7]])


def factored():
    generator = np.random.default_rng(0)
    return chain() + generator.normal(size=(600, 2)) @ generator.normal(size=(2, 12))
