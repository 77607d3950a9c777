"""Files and stores of one size, each made when it is first asked for. The seed also varies the shapes."""

import warnings
from functools import cached_property

import av
import numpy as np
import pandas as pd
import scipy.io
import scipy.sparse
import xarray as xr

import hdscale
from hdscale import simulate


def file(name):
    """A property that has its method write to `name`, once, and gives that path."""

    def declare(write):
        def made(self):
            with warnings.catch_warnings(action="ignore"):
                write(self, path := self.folder / name)
            return path

        return cached_property(made)

    return declare


class Inputs:
    """The number of rows is proportional to `scale`, and so is the work."""

    def __init__(self, folder, scale, seed):
        self.folder, self.seed, self.rng = folder, seed, np.random.default_rng(seed)
        self.scale = scale
        longer, wider = self.rng.uniform(0.85, 1.15, 2)
        self.rows = lambda count: max(8, round(count * scale * longer))
        self.columns = lambda count: round(count * wider)

    def array(self, store):
        return hdscale.open_matrix(store).values

    @file("ratings.zarr")
    def ratings(self, path):
        shape = self.rows(12_000), self.columns(3000), self.rows(1_000_000)
        simulate.ratings(*shape, rank=8, seed=self.seed, out=path, held_out_to=self.folder / "held-out.zarr")

    @cached_property
    def sparse(self):
        return scipy.sparse.vstack([b.compute() for b in hdscale.open_matrix(self.ratings, sparse=True).blocks]).tocsr()

    @cached_property
    def long(self):
        entries = self.sparse.tocoo()
        table = pd.DataFrame({"userId": entries.row + 1, "movieId": 7 * entries.col + 3, "rating": entries.data})
        return table.assign(timestamp=self.rng.integers(10**9, 2 * 10**9, len(table))).sample(frac=1, random_state=0)

    @file("ratings.csv")
    def long_csv(self, path):
        self.long.to_csv(path, index=False)

    @file("ratings.csv.gz")
    def long_gz(self, path):
        self.long.to_csv(path, index=False, compression={"method": "gzip", "compresslevel": 1})

    @file("ratings.parquet")
    def long_parquet(self, path):
        self.long.to_parquet(path, index=False)

    @file("ratings.mtx")
    def matrix_market(self, path):
        scipy.io.mmwrite(path, self.sparse)

    @file("ratings.npz")
    def sparse_npz(self, path):
        scipy.sparse.save_npz(path, self.sparse)

    @file("pairs.parquet")
    def pairs(self, path):
        entries = self.sparse.tocoo()
        pd.DataFrame({"user": entries.row, "item": self.rng.permutation(entries.col)}).to_parquet(path, index=False)

    @file("newcomers.parquet")
    def newcomers(self, path):
        entries = self.sparse[: self.sparse.shape[0] // 4].tocoo()
        pd.DataFrame({"user": entries.row + 10**8, "item": entries.col, "rating": entries.data}).to_parquet(path)

    @file("model.zarr")
    def model(self, path):
        hdscale.complete(self.ratings, penalty=self.rating_penalty, out=path)

    @cached_property
    def rating_penalty(self):
        """About that of the noise, whose spectral norm grows with the entries of a row and of a column."""
        return round(0.9 * sum(np.sqrt(self.sparse.nnz / side) for side in self.sparse.shape), 1)

    @file("spins.zarr")
    def spins(self, path):
        simulate.ising(self.rows(10_000), self.columns(300), sweeps=10, seed=self.seed, out=path)

    @file("normals.zarr")
    def normals(self, path):
        simulate.gaussian(self.rows(5000), self.columns(400), seed=self.seed, out=path)

    @file("survey.zarr")
    def survey(self, path):
        answers = simulate.ising(self.rows(5000), self.columns(40), sweeps=10, seed=self.seed).data.to_pandas()
        hdscale.ingest(answers.assign(group=np.arange(len(answers)) % 2), path, attributes=["group"])

    @file("network.zarr")
    def network(self, path):
        hdscale.select_graph(simulate.gaussian(500, self.rows(1000), weight=0.2).data, penalty=0.15, out=path)

    @cached_property
    def wide(self):
        return pd.DataFrame(self.array(self.normals).round(4)).add_prefix("gene")

    @file("wide.csv")
    def wide_csv(self, path):
        self.wide.to_csv(path, index=False)

    @file("wide.xlsx")
    def workbook(self, path):
        self.wide.iloc[:, :16].to_excel(path, index=False)

    @file("S999_votes.csv")
    def votes(self, path):
        call, member = np.divmod(np.arange(self.rows(2000) * 100), 100)
        table = {"congress": 999, "chamber": "Senate", "rollnumber": call + 1, "icpsr": member + 14_000}
        pd.DataFrame(table | {"cast_code": self.rng.choice([1, 6, 9], len(call))}).to_csv(path, index=False)

    @file("corrupted.zarr")
    def corrupted(self, path):
        simulate.low_rank_sparse(self.rows(8000), self.columns(600), rank=7, noise=0.1, seed=self.seed, out=path)

    @cached_property
    def nuclear_penalty(self):
        """Above the spectral norm of the noise, which grows with the root of the rows."""
        return round(40 * max(self.scale, 1) ** 0.5)

    @file("noiseless.zarr")
    def noiseless(self, path):
        simulate.low_rank_sparse(self.rows(8000), self.columns(600), rank=7, seed=self.seed, out=path)

    @file("dense.npy")
    def npy(self, path):
        np.save(path, self.array(self.corrupted))

    @file("dense.nc")
    def netcdf(self, path):
        xr.DataArray(self.array(self.corrupted), name="x").to_netcdf(path)

    @file("foreign.zarr")
    def foreign_zarr(self, path):
        xr.DataArray(self.array(self.corrupted), name="x").to_zarr(path, consolidated=False)

    @file("clip.mp4")
    def video(self, path):
        background = self.rng.integers(60, 180, (15, 20)).repeat(8, 0).repeat(8, 1)
        with av.open(str(path), "w") as container:
            stream = container.add_stream("libx264", rate=25, width=160, height=120, options={"preset": "veryfast"})
            for at in range(self.rows(400)):
                frame = background + self.rng.normal(0, 2, background.shape)
                frame[7 * at % 100 :, 3 * at % 140 :][:20, :20] = 250
                container.mux(stream.encode(av.VideoFrame.from_ndarray(frame.astype(np.uint8), format="gray")))
            container.mux(stream.encode())

    @file("frames.zarr")
    def frames(self, path):
        hdscale.ingest(self.video, path)

    @file("split.zarr")
    def split(self, path):
        hdscale.decompose(self.frames, out=path)

    @file("chain.zarr")
    def chain(self, path):
        states = self.columns(20)
        transition, emission = (self.rng.dirichlet(np.ones(size), states) for size in (states, 30))
        hdscale.chain_model(transition, emission=emission, out=path)

    @file("symbols.zarr")
    def symbols(self, path):
        simulate.sequences(self.chain, self.rows(1000), self.columns(300), seed=self.seed, out=path)

    @file("code.zarr")
    def code(self, path):
        """Gallager's: each bit is in three checks of six bits."""
        bits = 6 * self.columns(170)
        checks = np.concatenate([self.rng.permutation(bits) // 6 + band * bits // 6 for band in range(3)])
        matrix = scipy.sparse.coo_array((np.ones(3 * bits), (checks, np.tile(np.arange(bits), 3))))
        hdscale.code_model(matrix, noise=0.75, out=path)

    @file("received.zarr")
    def received(self, path):
        simulate.transmission(self.code, self.rows(2000), seed=self.seed, out=path)

    @file("grid.zarr")
    def grid(self, path):
        hdscale.grid_model(2, smoothness=1.2, flip=0.15, out=path)

    @file("picture.zarr")
    def picture(self, path):
        simulate.picture(self.grid, self.rows(200), self.columns(300), seed=self.seed, out=path)
