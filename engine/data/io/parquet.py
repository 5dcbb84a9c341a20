"""Reading a Parquet file's rows, once it is known that they fit the size limit."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from engine.data.io.limits import check_size
from engine.errors import InputError

_MAX_ROWS_PER_BATCH = 256
_BYTES_PER_BATCH = 100_000_000
# A text takes 4 bytes beside its characters, as most other values do.
_BYTES_PER_VALUE = {"INT64": 8, "DOUBLE": 8, "INT96": 12}
_DEFAULT_BYTES_PER_VALUE = 4


def parquet_rows(path: Path) -> Iterator[dict[str, Any]]:
    """Each row, as Python values by column name."""
    check_size(path, path.stat().st_size)
    with _open_parquet(path) as file:
        unpacked_bytes = 0
        for size in _unpacked_sizes(path, file):
            unpacked_bytes += size
            check_size(path, unpacked_bytes, " once unpacked")
        bytes_per_row = unpacked_bytes // max(file.metadata.num_rows, 1)
        for batch in file.iter_batches(_rows_per_batch(bytes_per_row)):
            columns = [_python_values(column) for column in batch.columns]
            names = batch.schema.names
            for values in zip(*columns, strict=True):
                yield dict(zip(names, values, strict=True))


def count_parquet_rows(path: Path) -> int:
    """The number of rows, from the file's footer."""
    with _open_parquet(path) as file:
        return int(file.metadata.num_rows)


@contextmanager
def _open_parquet(path: Path, dictionary_columns: list[str] | None = None) -> Iterator[Any]:
    """Open a file as a `ParquetFile`. pyarrow's errors in the block become messages for the user.

    The `dictionary_columns` are read with each distinct text stored once.
    """
    try:
        import pyarrow
        from pyarrow.parquet import ParquetFile
    except ImportError:
        raise InputError(f"Reading {path} needs the parquet extra. Install it with: pip install pyarrow") from None
    try:
        with ParquetFile(path, read_dictionary=dictionary_columns) as file:
            yield file
    except MemoryError:
        raise InputError(f"{path} does not fit in memory. Split it into several files.") from None
    except (pyarrow.ArrowException, OSError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is cut off or is not Parquet ({error}). Copy or download it again.") from None


def _rows_per_batch(bytes_per_row: int) -> int:
    """How many rows to read at once, so that a batch of large rows stays within its memory budget."""
    rows_within_budget = _BYTES_PER_BATCH // max(bytes_per_row, 1)
    return max(1, min(_MAX_ROWS_PER_BATCH, rows_within_budget))


def _unpacked_sizes(path: Path, file: Any) -> Iterator[int]:
    """Byte counts that add up to a Parquet file's size in memory.

    Those that the footer gives come before those that need data to be read, so a caller can stop early.
    """
    repeating_chunks = []
    for group in range(file.num_row_groups):
        for index in range(file.metadata.num_columns):
            chunk = file.metadata.row_group(group).column(index)
            width = _BYTES_PER_VALUE.get(chunk.physical_type, _DEFAULT_BYTES_PER_VALUE)
            if chunk.physical_type == "FIXED_LEN_BYTE_ARRAY":
                width = file.schema.column(index).length
            # Repeated values are stored compactly, but in memory each takes its full width.
            yield max(chunk.total_uncompressed_size, chunk.num_values * width)
            stores_repeats_once = chunk.has_dictionary_page or "DELTA_BYTE_ARRAY" in chunk.encodings
            if chunk.physical_type == "BYTE_ARRAY" and stores_repeats_once:
                repeating_chunks.append((group, chunk))
    yield from _repeated_text_sizes(path, file, repeating_chunks)


def _repeated_text_sizes(path: Path, file: Any, repeating_chunks: list[tuple[int, Any]]) -> Iterator[int]:
    """Corrections to the footer's sizes, for the (row group, column chunk) pairs that store a repeated text once.

    In such a chunk a few kilobytes can stand for gigabytes, and only reading the data tells. The caller adds up all
    sizes, and has counted the one in the file's footer already. So that is yielded as a negative, then the true one.
    """
    dictionary_columns = [chunk.path_in_schema for _, chunk in repeating_chunks]
    with _open_parquet(path, dictionary_columns) as dictionary_file:
        for group, chunk in repeating_chunks:
            yield -chunk.total_uncompressed_size
            columns = [chunk.path_in_schema]
            if "DELTA_BYTE_ARRAY" in chunk.encodings:
                # pyarrow expands every text in this encoding, so few rows are read at once. The batch size assumes
                # the worst case, in which each row's text is as long as the whole chunk.
                rows = _rows_per_batch(chunk.total_uncompressed_size)
                yield from (batch.nbytes for batch in file.iter_batches(rows, [group], columns))
            else:
                for column in dictionary_file.read_row_group(group, columns).columns:
                    yield from map(_text_bytes, column.chunks)


def _text_bytes(array: Any) -> int:
    """The bytes of all texts in an array, counting each use of a dictionary's entry without copying it."""
    import pyarrow
    import pyarrow.compute

    if isinstance(array, pyarrow.DictionaryArray):
        lengths = pyarrow.compute.binary_length(array.dictionary).take(array.indices)
        return int(pyarrow.compute.sum(lengths).as_py() or 0)
    if isinstance(array, pyarrow.ExtensionArray):
        return _text_bytes(array.storage)
    if isinstance(array, pyarrow.StructArray):
        return sum(map(_text_bytes, array.flatten()))
    if pyarrow.types.is_nested(array.type):  # A list or a map.
        return _text_bytes(array.values)
    return int(array.nbytes)


def _python_values(column: Any) -> list[Any]:
    """A column's values. Times that Python cannot hold, such as nanoseconds or the year 30000, become text."""
    try:
        return list(column.to_pylist())
    except (ValueError, OverflowError):
        return list(column.cast(_with_times_as_text(column.type)).to_pylist())


def _with_times_as_text(arrow_type: Any) -> Any:
    """A copy of an Arrow type with a string in place of each date, time and duration in it."""
    import pyarrow
    from pyarrow import types

    if types.is_temporal(arrow_type):
        return pyarrow.string()
    if types.is_struct(arrow_type):
        return pyarrow.struct([field.with_type(_with_times_as_text(field.type)) for field in arrow_type])
    if types.is_map(arrow_type):
        return pyarrow.map_(_with_times_as_text(arrow_type.key_type), _with_times_as_text(arrow_type.item_type))
    if types.is_nested(arrow_type):
        return pyarrow.large_list(_with_times_as_text(arrow_type.value_type))
    return arrow_type
