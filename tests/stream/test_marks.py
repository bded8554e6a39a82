import msgspec

from stream.files import read_records
from stream.files.marks import as_lines
from stream.records import Clock, Kind, Records
from stream.settings import Definition


def test_clock_records_survive_a_file(tmp_path):
    records = Records.of([b'{"ts":\n1}', msgspec.json.encode(Clock(1700000000000000)), b'{"driftline":"clock",1}'])
    records.kinds = bytes([Kind.EVENT, Kind.CLOCK, Kind.EVENT])
    (tmp_path / "merged.jsonl").write_bytes(as_lines(records))
    (read,) = read_records([tmp_path / "merged.jsonl"], Definition.of("forecast", {"horizon": 1}))
    assert read.kinds == records.kinds
    assert msgspec.json.decode(read.values[1], type=Clock) == Clock(1700000000000000)
