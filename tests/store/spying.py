"""Finding out which chunks of a store are read."""

from hdscale.store.format import zarr_io


def record_chunks_read(monkeypatch):
    """Return a list to which the path of each chunk is added as it is read."""
    paths = []
    read_file = zarr_io.read_file

    def record(folder, key):
        paths.append((folder / key).as_posix())
        return read_file(folder, key)

    monkeypatch.setattr(zarr_io, "read_file", record)
    return paths
