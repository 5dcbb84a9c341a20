"""Parquet files as Spark and pandas write them, and small ones that unpack to gigabytes."""

import subprocess
import sys

import pyarrow as pa
import pytest
from pyarrow.parquet import write_table

from engine.data.io import limits
from engine.data.io.formats import read_dataset
from engine.data.io.sources import named_files
from engine.errors import InputError

TABLE = pa.Table.from_pylist([{"question": "Who?", "context": "It is Ada.", "answer": "Ada"}])
NANOSECONDS = 1_600_000_000_123_456_789
FAR_FUTURE = pa.array([10**15], pa.timestamp("ms"))
READ_UNDER_A_MEMORY_CAP = """
import resource, sys
from pathlib import Path
from engine.data.io.formats import read_dataset
resource.setrlimit(resource.RLIMIT_DATA, (1_500_000_000, 1_500_000_000))
read_dataset(Path(sys.argv[1]))
"""


def repeated(text, times):
    return pa.DictionaryArray.from_arrays(pa.array([0] * times, pa.int32()), pa.array([text]))


@pytest.mark.parametrize("partition", ["", "year=2020/month=1"])
def test_a_spark_folder_gives_its_parts_that_have_rows(tmp_path, partition):
    folder = tmp_path / "questions.parquet"
    (folder / partition).mkdir(parents=True)
    for name in ("_SUCCESS", "._SUCCESS.crc", "_common_metadata", "_committed_123"):
        (folder / name).touch()
    write_table(TABLE.slice(0, 0), folder / partition / "part-00000-c000.snappy.parquet")
    write_table(TABLE, folder / partition / "part-00001-c000.snappy.parquet")
    (file,) = named_files([folder]).values()
    assert read_dataset(file).examples[0].answers == ("Ada",)


def test_a_data_file_may_begin_with_an_underscore(tmp_path):
    write_table(TABLE, tmp_path / "_draft.parquet")
    assert list(named_files([tmp_path])) == ["_draft"]


@pytest.mark.parametrize(
    "column",
    [
        pa.array([NANOSECONDS], pa.timestamp("ns")),
        pa.array([NANOSECONDS], pa.duration("ns")),
        pa.array([1001], pa.time64("ns")),
        pa.array([10**8], pa.date32()),
        pa.array([10**15], pa.timestamp("ms", "UTC")),
        FAR_FUTURE,
        pa.ListArray.from_arrays([0, 1], FAR_FUTURE),
        pa.MapArray.from_arrays([0, 1], pa.array(["at"]), FAR_FUTURE),
    ],
    ids=lambda column: str(column.type),
)
def test_a_column_of_times_that_python_cannot_hold_does_not_prevent_reading(tmp_path, column):
    write_table(TABLE.append_column("at", column), tmp_path / "times.parquet")
    assert read_dataset(tmp_path / "times.parquet").examples[0].answers == ("Ada",)


def test_nanoseconds_are_read_without_pandas(tmp_path):
    write_table(TABLE.append_column("at", pa.array([NANOSECONDS], pa.timestamp("ns"))), tmp_path / "times.parquet")
    (tmp_path / "pandas.py").write_text("raise ImportError")  # With pandas, pyarrow would borrow its Timestamp.
    script = (
        "import sys; from pathlib import Path; from engine.data.io.formats import read_dataset;"
        "sys.path.insert(0, sys.argv[1]); print(read_dataset(Path(sys.argv[1], 'times.parquet')).examples[0].columns)"
    )
    done = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True, check=True)
    assert "2020-09-13 12:26:40.123456789" in done.stdout


def test_an_answer_beside_such_a_time_is_kept(tmp_path):
    answers = pa.StructArray.from_arrays([pa.array(["Ada"]), FAR_FUTURE], ["text", "at"])
    write_table(TABLE.set_column(2, "answer", answers), tmp_path / "times.parquet")
    assert read_dataset(tmp_path / "times.parquet").examples[0].answers == ("Ada",)


@pytest.mark.parametrize("shape", ["many rows", "long texts", "one list"])
def test_a_small_file_that_unpacks_to_gigabytes_is_refused_under_a_memory_cap(tmp_path, shape):
    column = repeated("a" * 23_000_000, 256) if shape == "long texts" else repeated("a" * 900_000, 6500)
    if shape == "one list":
        column = pa.ListArray.from_arrays([0, len(column)], column)
    path = tmp_path / "small.parquet"
    table = pa.table({"question": ["Who?"] * len(column), "context": column})
    write_table(table, path, compression="zstd", dictionary_pagesize_limit=2**30, store_schema=shape == "many rows")
    assert path.stat().st_size < 100_000
    done = subprocess.run([sys.executable, "-c", READ_UNDER_A_MEMORY_CAP, path], capture_output=True, text=True)
    assert "larger than the limit of 2 GB once unpacked" in done.stderr


@pytest.mark.parametrize(
    "options",
    [{}, {"use_dictionary": False}, {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}],
    ids=["dictionary", "plain", "delta"],
)
@pytest.mark.parametrize("kind", [pa.string(), pa.large_string()], ids=str)
def test_the_limit_is_on_the_true_size_in_every_encoding(tmp_path, monkeypatch, options, kind):
    table = pa.table({"question": ["Who?"] * 1000, "context": pa.array(["a" * 1000] * 1000, kind)})
    write_table(table, tmp_path / "rows.parquet", row_group_size=300, compression="zstd", **options)
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 1_100_000)
    assert len(read_dataset(tmp_path / "rows.parquet").examples) == 1000
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 900_000)
    with pytest.raises(InputError, match="once unpacked"):
        read_dataset(tmp_path / "rows.parquet")
