import csv
import gzip
import io
import json
import struct
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hubbub.errors import InputError
from hubbub.tables import ROW, ROW_ERROR, Layout, delimited, json_parser, json_records, read_table
from hubbub.tables.reader import iter_tables

NAMES = ["id", "text", "lat"]
CELLS = st.text("ab ,;|\"\\\n\r'é語🎉", max_size=8)
ROWS = st.lists(st.tuples(st.integers(0, 99).map(str), CELLS, CELLS), min_size=1, max_size=25)
SCALARS = st.none() | st.booleans() | st.integers(-(10**19), 10**19) | st.just(40.75) | CELLS
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("xy"), inner),
    max_leaves=4,
)
RECORDS = st.lists(st.dictionaries(st.sampled_from([*NAMES, "é"]), VALUES), min_size=2, max_size=8)


def read_numbered_rows(content, encoding="utf-8"):
    """Return (row number, non-empty cells) for each non-blank row of `content`."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "table")
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        tables = iter_tables(path, Layout(NAMES, encoding))
        rows = [row for table in tables for chunk in table.chunks for row in chunk.to_dicts()]
    numbered = [(row.pop(ROW), {k: v for k, v in row.items() if v}) for row in rows]
    return sorted((row for row in numbered if row[1]), key=lambda row: row[0])


def read_rows(content, encoding="utf-8"):
    return [row for _, row in read_numbered_rows(content, encoding)]


@given(
    ROWS,
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from([40, 2**20]),
)
def test_csv_round_trips_at_any_block_size(rows, separator, line_ending, quoting, block_bytes):
    lines = []
    for row in [NAMES, *rows]:
        csv.writer(out := io.StringIO(), delimiter=separator, quoting=quoting).writerow(row)
        lines.append(out.getvalue().removesuffix("\r\n"))
    with patch.multiple(delimited, BLOCK_BYTES=block_bytes, MAX_IRREGULAR_CELLS=6):
        parsed_rows = read_numbered_rows(line_ending.join(lines))
    assert [number for number, _ in parsed_rows] == list(range(2, len(rows) + 2))
    assert [[row.get(name, "").strip() for name in NAMES] for _, row in parsed_rows] == [
        [cell.strip() for cell in row] for row in rows
    ]


@given(st.text('a,,"\\\n\n\r', max_size=40))
def test_polars_and_csv_agree_on_any_text(body):
    fast_path_rows = read_numbered_rows(f"id,text,lat\n{body}")
    with patch.object(delimited, "_find_regular_row_ends", return_value=[]):
        assert fast_path_rows == read_numbered_rows(f"id,text,lat\n{body}")


@pytest.mark.parametrize(
    ("body", "expected_texts"),
    [
        ('1,5" nails,0\n2,6" nails,0', ['5" nails', '6" nails']),
        ('1,"a" and "b",0\n2,c,0', ['"a" and "b"', "c"]),
        ('1,"say \\"hi, all",0\n2,"\\"bye",0', ['say "hi, all', '"bye']),
        ('1,"never closed,0\n2,b,0', ['"never closed', "b"]),
        ('1, "a, b", 0\n2, "c"', ["a, b", "c"]),
        ("1,a,0,,\n2,b", ["a", "b"]),
        ("x^,a,0\n2,b,0", ["a", "b"]),
    ],
)
def test_malformed_row_does_not_affect_other_rows(body, expected_texts):
    assert [row["text"] for row in read_rows(f"id,text,lat\n{body}\n")] == expected_texts


def test_unquoted_tsv_keeps_rows_between_literal_quotes():
    parsed_rows = read_rows('id\ttext\tlat\n1\t"so\t0\n2\tb\t0\n3\tit goes"\t0\n')
    assert [row["text"] for row in parsed_rows] == ['"so', "b", 'it goes"']


def test_row_with_extra_cells_has_row_error():
    assert (
        read_numbered_rows("id,text,lat\n1,a,b,0\n")[0][1][ROW_ERROR]
        == "more cells than the header has"
    )


@pytest.mark.parametrize(
    "preamble", ["\ufeff", "sep=;\r\n", "Posts, March;;\n;;\n", "# made by hand\n\n", "[Export]\n"]
)
def test_header_is_detected_below_title_lines(preamble):
    assert read_numbered_rows(f"{preamble}ID;Text;Lat\n1;a, b;0,5\n") == [
        (preamble.count("\n") + 2, {"ID": "1", "Text": "a, b", "Lat": "0,5"})
    ]


@given(RECORDS, st.booleans(), st.sampled_from([(",", ":"), (", ", ": ")]))
def test_json_lines_array_and_envelope_give_equal_rows(records, escaped, separators):
    records = [{"id": 1, "text": "", "lat": 0} | record for record in records]
    encode_json = json.JSONEncoder(ensure_ascii=escaped, separators=separators).encode
    expected = read_numbered_rows(encode_json(records))
    assert read_numbered_rows("\n".join(map(encode_json, records))) == expected
    assert (
        read_numbered_rows("".join(json.dumps(record, indent=1) for record in records)) == expected
    )
    assert read_numbered_rows(encode_json({"count": 2, "response": {"docs": records}})) == expected


@pytest.mark.parametrize("name", ["features", "sightings"])
def test_large_document_is_streamed_by_item(name, monkeypatch):
    records = [{"id": str(n), "text": "[" * 40 + '"é\\', "lat": "1e-3"} for n in range(200)]
    document = json.dumps({"links": [{"a": 1}], name: records, "total": 200}, indent=1)
    monkeypatch.setattr(json_parser, "MB", 7)
    monkeypatch.setattr(json_parser, "BLOCK_BYTES", 500)
    assert read_rows(document) == records
    with pytest.raises(InputError, match=r"not JSON: .* at the end of the file, line 1008"):
        read_numbered_rows(document[: document.rindex("]")].rstrip() + "\n")


@pytest.mark.parametrize(
    ("literal", "expected"),
    [
        ("9" * 5000, "9" * 5000),
        ("1e999999999999999999999", "1e999999999999999999999"),
        ("NaN", "NaN"),
        ('"a\tb"', "a\tb"),
        ('"\\ud83d\\u0041"', "A"),
    ],
    ids=["long integer", "large exponent", "NaN", "unescaped tab", "lone surrogate"],
)
def test_json_array_accepts_nonstandard_values_and_trailing_comma(literal, expected):
    assert read_rows(f'[{{"text": {literal}}},]') == [{"text": expected}]


def test_json_lines_isolates_invalid_lines_and_numbers_rows_by_line():
    text = '// saved\n{"id": 1},\n\n{"id": 2\n{"id": 1249702384659554309, "new": "\\ud83d!"}\n7\n'
    assert read_numbered_rows(text) == [
        (2, {"id": "1"}),
        (4, {ROW_ERROR: "not JSON"}),
        (5, {"id": "1249702384659554309", "new": "!"}),
        (6, {ROW_ERROR: "not a JSON object"}),
    ]


def test_json_lines_block_that_starts_like_zlib_data_is_read(monkeypatch):
    monkeypatch.setattr(json_records, "BLOCK_BYTES", 30)
    rows = read_rows('{"id": 1}\n{"id": 2}\nx^\n{"id": 3}\n')
    assert rows == [{"id": "1"}, {"id": "2"}, {ROW_ERROR: "not JSON"}, {"id": "3"}]


def test_record_containing_list_is_not_an_envelope():
    assert read_rows('{"id": 1, "text": "a", "lat": 2, "items": [{"id": 9}]}')[0]["id"] == "1"


def test_geojson_and_geoparquet_points_become_coordinates():
    point = {"type": "Point", "coordinates": [-73.99, 40.75, 10]}
    features = [
        {"type": "Feature", "id": 1, "geometry": point, "properties": {"text": "a"}},
        {"type": "Feature", "id": 2, "geometry": None, "properties": None},
    ]
    expected = [{"id": "1", "text": "a", "lat": "40.75", "lon": "-73.99"}, {"id": "2"}]
    assert read_rows(json.dumps({"type": "FeatureCollection", "features": features})) == expected
    assert read_rows("".join(f"\x1e{json.dumps(feature)}\n" for feature in features)) == expected

    shapes = [struct.pack("<BIdd", 1, 1, -73.99, 40.75), struct.pack("<BII", 1, 3, 0)]
    pl.DataFrame({"geometry": shapes, "user": [{"id": 5}] * 2}).write_parquet(out := io.BytesIO())
    assert read_rows(out.getvalue()) == [
        {"user.id": 5, "geometry.lon": -73.99, "geometry.lat": 40.75},
        {"user.id": 5},
    ]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
@pytest.mark.parametrize("text", ["id,text\n1,café\n", '[{"id": 1, "text": "café"}]'])
def test_encoding_is_detected_unless_given(text, encoding):
    assert read_rows(text.encode(encoding), None) == [{"id": "1", "text": "café"}]
    assert read_rows(gzip.compress(text.encode(encoding)), encoding) == [
        {"id": "1", "text": "café"}
    ]
    with pytest.raises(InputError, match="not UTF-8 text"):
        read_numbered_rows(text.encode(encoding))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b" \n\n", "the file is empty"),
        (b"PK\x03\x04", "corrupt or truncated"),
        (gzip.compress(b"id,text\n" * 99)[:-9], "corrupt or truncated"),
        (b'{"id": 1}\n{"id": "\xff"}\n', "not UTF-8 text"),
        (b"PAR1 and no more", "corrupt or truncated"),
        (b'[{"id": 1},\n{"id": 2},\n{id: 3}]', "not JSON: Expecting property name .* line 3"),
        (b'```json\n[\n{"id": 1}\n]\n```', "not JSON: Expecting value at '```json"),
    ],
)
def test_unreadable_file_error_names_the_cause(content, cause):
    with pytest.raises(InputError, match=cause):
        read_numbered_rows(content)


@given(st.sampled_from([b"", b"{", b"[{", b"PAR1", b"\x1f\x8b", b'{"id":1}\n']), st.binary())
def test_arbitrary_bytes_give_rows_or_input_error(prefix, suffix):
    with suppress(InputError):
        assert all(number > 0 for number, _ in read_numbered_rows(prefix + suffix))


def test_read_table_trims_sorts_and_raises_on_row_error(tmp_path):
    (path := tmp_path / "t").write_text('{"id": " 1 "}\n{"id": [[]], "é": 2}\n\n{"id": 3}\n')
    assert read_table(path).rows() == [(1, "1", None), (2, None, "2"), (4, "3", None)]
    path.write_text("id,text\n1,a\n2,b,c\n")
    with pytest.raises(InputError, match="t: row 3: more cells"):
        read_table(path, NAMES)
