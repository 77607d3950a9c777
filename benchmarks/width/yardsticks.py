"""What each feature is set beside. A yardstick prepares, and returns what is to be timed.

A peer does the same job from the same files with the usual libraries, holding everything in memory and checking
nothing. A floor is one step that no method can do without.
"""

from itertools import pairwise

import av
import networkx
import numpy as np
import pandas as pd
import scipy.io
import scipy.sparse
import scipy.sparse.linalg
import xarray as xr
import zarr
from matplotlib.figure import Figure

import hdscale


def _store(out, **arrays):
    group = zarr.open_group(out.with_suffix(".zarr"), mode="w")
    for name, array in arrays.items():
        group.create_array(name, data=np.asarray(array))


def _store_sparse(out, matrix, **more):
    _store(out, data=matrix.data, indices=matrix.indices, indptr=matrix.indptr, **more)


def long_table(path, out):
    """pandas, SciPy and Zarr"""

    def work():
        table = pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_csv(path, engine="pyarrow")
        table = table.sort_values("timestamp", kind="stable").drop_duplicates(["userId", "movieId"], keep="last")
        (row, users), (column, items) = (pd.factorize(table[name], sort=True) for name in ("userId", "movieId"))
        order = scipy.sparse.csr_array((np.arange(len(table)), (row, column)))
        times, order.data = (table[name].to_numpy()[order.data] for name in ("timestamp", "rating"))
        _store_sparse(out, order, times=times, users=users, items=items)

    return work


def sparse_file(path, out):
    """SciPy and Zarr"""
    read = scipy.io.mmread if path.suffix == ".mtx" else scipy.sparse.load_npz
    return lambda: _store_sparse(out, read(path).tocsr())


def wide_table(path, out):
    """pandas and Zarr"""
    read, engine = (pd.read_excel, "calamine") if path.suffix == ".xlsx" else (pd.read_csv, "pyarrow")
    return lambda: _store(out, X=read(path, engine=engine).to_numpy())


def roll_calls(path, out):
    """pandas and Zarr"""

    def work():
        table = pd.read_csv(path, engine="pyarrow")
        table["vote"] = np.array([0, 1, 1, 1, -1, -1, -1, 0, 0, 0], np.int8)[table["cast_code"]]
        _store(out, X=table.pivot(index=["congress", "chamber", "rollnumber"], columns="icpsr", values="vote"))

    return work


def array_file(path, out):
    """NumPy or xarray, and Zarr"""
    options = {"consolidated": False} if path.suffix == ".zarr" else {}
    return lambda: _store(out, X=np.load(path) if path.suffix == ".npy" else xr.load_dataarray(path, **options))


def video_file(path, out):
    """PyAV and Zarr"""

    def work():
        with av.open(str(path)) as container:
            _store(out, X=[frame.to_ndarray(format="gray") for frame in container.decode(video=0)])

    return work


def _dense(store):
    values = hdscale.open_matrix(store).values
    return values.reshape(len(values), -1).astype(np.float32)


def gram(store, _):
    """floor: one product X'X"""
    values = _dense(store)
    copy = values.copy()
    return lambda: values.T @ copy


def thin_product(*paths):
    """floor: one product with 16 columns"""
    values = _dense(paths[-2])
    thin = np.ones((values.shape[1], 16), np.float32)
    return lambda: values @ thin


def _sparse(store):
    return scipy.sparse.vstack([block.compute() for block in hdscale.open_matrix(store, sparse=True).blocks]).tocsr()


def sparse_product(store, _):
    """floor: one SciPy product with 32 columns"""
    matrix = _sparse(store)
    thin = np.ones((matrix.shape[1], 32), np.float32)
    return lambda: matrix @ thin


def svds(store, out):
    """SciPy's svds and Zarr"""
    matrix = _sparse(store)
    return lambda: _store(out, **dict(zip("usv", scipy.sparse.linalg.svds(matrix, 10, tol=1e-2), strict=True)))


def _factors(model):
    fit = xr.open_zarr(model, consolidated=False, chunks=None).load()
    return fit, fit["u"].values * fit["s"].values.astype(np.float32), fit["v"].values


def predictions(model, asked, out):
    """xarray, NumPy and pandas"""

    def work():
        (fit, left, right), pairs = _factors(model), pd.read_parquet(asked)
        row, column = fit.indexes["row"].get_indexer(pairs["user"]), fit.indexes["column"].get_indexer(pairs["item"])
        offsets = fit.attrs["mean"] + fit["row_offset"].values[row] + fit["column_offset"].values[column]
        scores = offsets + np.einsum("ij,ij->i", left[row], right[column])
        pairs.assign(prediction=scores.clip(1, 5)).to_parquet(out)

    return work


def top_lists(model, out):
    """xarray, NumPy and pandas"""

    def work():
        (fit, left, right), lists = _factors(model), []
        indptr = np.append(0, fit["row_count"].values.cumsum())
        seen = scipy.sparse.csr_array((np.ones(indptr[-1], bool), fit["seen"].values, indptr))
        for at in range(0, len(left), 512):
            scores = left[at : at + 512] @ right.T + fit["column_offset"].values.astype(np.float32)
            scores[seen[at : at + 512].nonzero()] = -np.inf
            best = np.argpartition(scores, -10)[:, -10:]
            values = np.take_along_axis(scores, best, 1)
            lists.append([np.take_along_axis(part, np.argsort(-values), 1).ravel() for part in (best, values)])
        column, score = map(np.concatenate, zip(*lists, strict=True))
        pd.DataFrame({"row": fit["row"].values.repeat(10), "column": column, "prediction": score}).to_parquet(out)

    return work


def ridge_by_row(model, newcomers, out):
    """xarray, pandas and NumPy"""

    def work():
        (fit, left, right), table = _factors(model), pd.read_parquet(newcomers)
        row, column = pd.factorize(table["user"])[0], fit.indexes["column"].get_indexer(table["item"])
        new, features = scipy.sparse.csr_array((table["rating"], (row, column))), np.c_[right, np.ones(len(right))]
        targets, ridge = new.data - fit["column_offset"].values[new.indices], np.eye(features.shape[1])
        solved = [
            np.linalg.solve((own := features[new.indices[first:stop]]).T @ own + ridge, targets[first:stop] @ own)
            for first, stop in pairwise(new.indptr)
        ]
        seen = np.append(fit["seen"], new.indices)
        _store(out, u=np.vstack([left, np.array(solved)[:, :-1]]), v=right, seen=seen)

    return work


def _edges(result):
    fit = xr.open_zarr(result, consolidated=False, chunks=None)
    return fit[["source", "target", "weight", "sign_conflict"]].to_dataframe()


def edge_list(result, out):
    """xarray and pandas"""
    return lambda: _edges(result).to_csv(out)


def _network(result):
    graph = networkx.from_pandas_edgelist(_edges(result), edge_attr=True)
    for number, members in enumerate(networkx.community.louvain_communities(graph, weight=None, seed=0)):
        networkx.set_node_attributes(graph, dict.fromkeys(members, number), "community")
    return graph


def graphml(result, out):
    """networkx, with communities and the nodes' variables"""

    def work():
        graph, nodes = _network(result), xr.open_zarr(result, consolidated=False, chunks=None)
        nodes = nodes.drop_dims(["edge", "term"])
        graph.add_nodes_from(nodes.to_dataframe().to_dict("index").items())
        networkx.write_graphml(graph, out)

    return work


def network_picture(result, out):
    """networkx and matplotlib, for 600 nodes at most"""

    def work():
        graph, figure = _network(result), Figure()
        shown = graph.subgraph(sorted(graph, key=graph.degree)[-600:])
        networkx.draw_networkx(shown, networkx.spring_layout(shown, weight=None, seed=0), ax=figure.subplots())
        figure.savefig(out.with_suffix(".png"))

    return work


def background(result, out):
    """xarray and NumPy"""

    def work():
        _, left, right = _factors(result)
        np.save(out, left.astype(np.float32) @ right.T.astype(np.float32))

    return work


def background_video(result, out):
    """xarray, NumPy and PyAV"""

    def work():
        fit, left, right = _factors(result)
        height, width = fit.attrs["row_shape"]
        with av.open(str(out), "w") as container:
            stream = container.add_stream("libx264", rate=25, width=width, height=height)
            for frame in (left @ right.T).clip(0, 255).astype(np.uint8).reshape(-1, height, width):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="gray")))
            container.mux(stream.encode())

    return work


def one_chart(result, out):
    """floor: opening the result, and one matplotlib chart"""

    def work():
        figure = Figure()
        figure.subplots().plot(_factors(result)[0]["s"])
        figure.savefig(out.with_suffix(".png"))

    return work


def forward_backward(model, symbols, out):
    """NumPy over the whole batch, and Zarr"""
    chain = hdscale.open_result(model)
    transition, emission = (chain[name].values.astype(np.float32) for name in ("transition", "emission"))

    def work():
        likely = emission.T[hdscale.open_matrix(symbols).values.T]
        belief, message = np.empty_like(likely), np.ones_like(likely[0])
        for step, own in enumerate(likely):
            belief[step] = own * (belief[step - 1] @ transition if step else 1)
            belief[step] /= belief[step].sum(axis=1, keepdims=True)
        for step in reversed(range(len(likely))):
            belief[step] *= message
            belief[step] /= belief[step].sum(axis=1, keepdims=True)
            message = (message * likely[step]) @ transition.T
            message /= message.sum(axis=1, keepdims=True)
        _store(out, marginal=belief)

    return work


def one_sweep(model, seen, _):
    """floor: one tanh for each message"""
    messages = np.tile(_dense(seen), 3 if model.stem == "code" else 4)
    return lambda: np.tanh(messages)
