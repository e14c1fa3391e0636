"""Text files as people save them."""

import csv
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pointmorph as pm
from pointmorph.engine.files.reading import decode
from pointmorph.engine.files.request import Request
from tests.scans import CUBE, assert_same_scan

POINTS = [[431000.125, 5412000.5, -3], [431001, 5412000.75, 0.001]]
CLEAN = "x,y,z,intensity\n431000.125,5412000.5,-3,7\n431001,5412000.75,1e-3,8\n"
VARIANTS = {
    "clean": CLEAN,
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line break": CLEAN.strip(),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": CLEAN.replace(",", "\t").replace(".", ","),
    "spaces and decimal commas": CLEAN.replace(",", " ").replace(".", ","),
    "lined up": CLEAN.replace(",", "   ").replace("\n", " \n  "),
    "mixed blanks": CLEAN.replace(",", " \t"),
    "comma and space": CLEAN.replace(",", ", "),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "quoted": '"' + CLEAN.strip().replace(",", '","').replace("\n", '"\n"') + '"',
    "upper case with units": CLEAN.replace("x,y,z,intensity", "X (m),Y (m),Z [m],INTENSITY"),
    "surveyor's names": CLEAN.replace("x,y,z", "Easting,Northing,Elevation"),
    "another order": "Intensity,z,X,y\n7,-3,431000.125,5412000.5\n8,0.001,431001,5412000.75\n",
    "cloudcompare": "//" + CLEAN.replace("\n", "\n2\n", 1),
    "header as a comment": "# " + CLEAN,
    "title and comments": "Survey 12, north face\n# x and y in metres\n" + CLEAN.replace(",7\n", ",7\n# next\n"),
    "a comment after a row": CLEAN.replace(",", " ").replace(" 7\n", " 7 # odd\n"),
    "count": "2\n" + CLEAN,
    "empty rows": "\n,,,\n" + CLEAN.replace("\n", "\n\n,,,\n"),
    "signs": CLEAN.replace("-3", "−3").replace("431001", "+431001"),
}


def read_text(path, text, **options):
    path.write_bytes(text.encode())
    return pm.read(path, **options)


@pytest.mark.parametrize("name", VARIANTS)
def test_every_way_of_saving_gives_the_same_cloud(name, tmp_path):
    scan = read_text(tmp_path / "in.csv", VARIANTS[name])
    pm.write(tmp_path / "out.csv", scan)
    for result in (scan, pm.read(tmp_path / "out.csv")):
        assert result.points.tolist() == POINTS and result.parts() == ["intensity"]
        np.testing.assert_array_equal(result.fields["intensity"], np.array([7, 8]), strict=True)


@pytest.mark.parametrize(
    "rest", ["4,5e0,-6,0,0,1\r\n", "\n# note\n4,5,-6,0,0,1\n,,,,,\n", "4,5,-6,0,0,1\nnan,1,1,1,0,0"]
)
def test_a_table_of_plain_decimals_reads_like_any_other(rest, tmp_path):
    text = "1.5,2.0,-3.25,0.6,0.8,0.0\n" + rest
    for start in ("", "# this line takes the general way\n"):
        scan = read_text(tmp_path / "in.txt", start + text)
        assert scan.points.tolist() == [[1.5, 2, -3.25], [4, 5, -6]] and scan.normals[1].tolist() == [0, 0, 1]
        assert scan.dropped == ("nan" in rest)


@st.composite
def plain_tables(draw):
    """Text that begins like a plain table, but may not go on so."""
    headers = ["", "x y z", "X Y Z Label", "id Z y x", "x y height r g b", "x y z nx ny nz", "a b c", "x y z X"]
    header = draw(st.sampled_from(headers)).split()
    width = len(header) or draw(st.sampled_from([3, 4, 6, 7]))
    usual = [
        st.sampled_from(draw(st.sampled_from([["0", "1", "2", "300"], ["0.0", "-1.5", "2e-3"]]))) for _ in range(width)
    ]
    rows = draw(st.lists(st.tuples(*usual).map(list), min_size=1, max_size=4))
    whole = [place for place, cell in enumerate(rows[0]) if cell.isdigit()]
    if whole and draw(st.booleans()):
        odd = ["007", "0x1F", "-7", "+7", "1.5", "nan", "NA", "oak", "9" * 19, "9" * 21]
        draw(st.sampled_from(rows))[draw(st.sampled_from(whole))] = draw(st.sampled_from(odd))
    separator, ending = draw(st.sampled_from(" ,\t")), draw(st.sampled_from(["\n", "\r\n"]))
    return "".join(separator.join(row) + ending for row in [header, *rows] if row)


@settings(max_examples=300)
@given(plain_tables(), st.sampled_from([".txt", ".pts"]))
def test_the_short_way_through_a_plain_table_gives_what_the_general_one_does(text, suffix):
    def read(text):
        try:
            return decode(io.BytesIO(text.encode()), Request(suffix))
        except ValueError:
            return None

    short, general = read(text), read("\n" + text)
    assert (short is None) == (general is None)
    if short is not None:
        assert_same_scan(short, general)
        assert vars(short.header) == vars(general.header)


def test_a_header_that_columns_replaces_is_written_with_the_new_names(tmp_path):
    scan = read_text(tmp_path / "in.csv", "Nr,Hoch,Rechts,Hoehe\n9,1.5,2.5,3.5\n", columns="id,y,x,z")
    pm.write(tmp_path / "out.csv", scan)
    assert (tmp_path / "out.csv").read_text() == "id,y,x,z\n9,1.5,2.5,3.5\n"


def test_a_file_is_written_back_in_its_own_dialect(tmp_path):
    text = "Site 4\nName;Z;X;Y\noak;3,5;1,0;2,25\n"
    pm.write(tmp_path / "out.txt", read_text(tmp_path / "in.txt", text))
    assert (tmp_path / "out.txt").read_text() == text


def test_columns_with_no_header(tmp_path):
    scan = read_text(tmp_path / "in.txt", "1,2,3,0,0.6,0.8,5\n4,5,6,1,0,0,6\nnan,0,0,0,0,1,7\n")
    assert scan.normals.tolist() == [[0, 0.6, 0.8], [1, 0, 0]] and (scan.parts(), scan.dropped) == (
        ["normals", "column7"],
        1,
    )
    scans = read_text(tmp_path / "in.pts", "1\n1 2 3 -9 10 20 30\n2\n4 5 6 0 1 2 3\n7 8 9 0 1 2 3\n")
    assert scans.parts() == ["intensity", "red", "green", "blue"] and len(scans.points) == 3
    labelled = read_text(tmp_path / "in.txt", "P1 1 2 3\nP2 NA 5 6\n", columns="name,y,x,z")
    assert (labelled.points.tolist(), labelled.dropped) == ([[2, 1, 3]], 1)
    named = read_text(tmp_path / "in.csv", "Nr,Rechts,Hoch,Hoehe\n9,1,2,3\n", columns="id,x,y,z")
    assert named.points.tolist() == [[1, 2, 3]] and named.fields["id"].tolist() == [9]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 2 3\n\n4 5\n", "line 3: expected 3 values, got 2"),
        ("1 2\n4 5 6\n", "line 1: '1 2' is not a row"),
        ("1 2 3\n4 five 6\n", "line 2: 'five' is not a number"),
        ("x,y,z\n1,two,3\n4,5,6\n", "line 2"),
        ("3\n1 2 3\n4 5 6\n", "promises 3 points, but has 2"),
        ("a,b,c\n1,2,3\n", "line 1: the header has no x, y and z"),
        ("x,y,z,X\n1,2,3,4\n", "both stand for x"),
        ("x,y,z\n1,5,2,5,3,5\n", "6 values, but 3 names"),
        ("x;y;z\n1.234,5;2;3\n", r"line 2: '1\.234,5' is ambiguous"),
        ("1,234\t2\t3\n", "'1,234' may mark decimals or thousands"),
        ("1 2 3\n".encode("utf-16").decode("latin-1"), "UTF-16"),
        ("x,y,z\n1,2,3\n#DIV/0!,5,6\n", "line 3: '#DIV/0!' is not a number"),
        ("about 1,2,3\n4,5,6\n", "line 1: 'about 1,2,3' is not a row"),
        ("P1,1,2,3\nP2,4,5,6\n", "line 1: the rows do not begin with x, y and z"),
        ("7,1.5,2,3\n8,4.5,5,6\n9,0.5,1,1\n", "the first column counts the rows"),
        ("x y z\n1 2 3\n".replace("x", "(" * 2**19), "does not end within"),
        ("", "the file is empty"),
        ("nan 1 2\n", "all of its 1 points are invalid"),
        ("name,x,y,z\n#1,1,2,3\nP2,4,5,6\n", "line 2: '#1,1,2,3' may be a row or a comment"),
        ("x,y,z\n", "line 1: no row of numbers follows the header"),
        ("x y z\n1.5 2.", "line 1: no row of numbers follows the header"),
        ("Each line holds x y z\n", "no row of three or more numbers"),
        ("just words\n", "no row of three or more numbers"),
    ],
    ids=lambda text: text[:20],
)
def test_a_doubtful_file_is_refused(text, message, tmp_path):
    with pytest.raises(ValueError, match=rf"in\.txt: .*{message}"):
        read_text(tmp_path / "in.txt", text)


def test_text_is_no_formula_in_a_spreadsheet(tmp_path):
    names = np.array(["=1+1", "@home", 'say "hi", twice', "-x", "tree", "+1a", "Zoë", "#1"], object)
    pm.write(tmp_path / "out.csv", pm.Scan(CUBE, fields={"=name": names}))
    with (tmp_path / "out.csv").open(encoding="utf-8") as file:
        assert not [row for row in csv.reader(file) if row[3][0] in "=+-@"]
    assert pm.read(tmp_path / "out.csv").fields["=name"].tolist() == names.tolist()


@given(st.lists(st.tuples(*[st.floats(allow_nan=False, allow_infinity=False)] * 3), min_size=1, max_size=5))
def test_every_float_survives_text(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "floats.xyz"
    pm.write(path, np.array(rows), overwrite=True)
    assert pm.read(path).points.tobytes() == np.array(rows).tobytes() == np.loadtxt(path).tobytes()


@pytest.mark.parametrize(("separator", "cell"), [(",", "Tree #4"), (";", "Tree # 4"), (" ", "#ff0000")])
def test_a_hash_in_a_cell_is_no_comment(separator, cell, tmp_path):
    text = "x y z name\n1.5 2 3 ".replace(" ", separator) + cell
    assert read_text(tmp_path / "in.txt", text).fields["name"].tolist() == [cell]


@pytest.mark.parametrize("ids", [("007", "12"), ("12", "0x1F"), ("1E5", "010"), ("1" * 21, "2")])
def test_ids_are_written_back_as_they_were_spelled(ids, tmp_path):
    text = "id,x,y,z,class,time,red\n{},1.5,2.5,3.5,0,0.5,7\n{},4.5,5.5,6.5,10,0.25,8\n".format(*ids)
    scan = read_text(tmp_path / "in.csv", text.replace(",7", ",007"))
    assert tuple(scan.fields["id"]) == ids
    assert [scan.fields[name].dtype.kind for name in ("class", "time", "red")] == ["i", "f", "u"]
    pm.write(tmp_path / "out.csv", scan)
    assert (tmp_path / "out.csv").read_text() == text


def test_padded_numbers_that_count_the_rows_are_not_taken_for_x(tmp_path):
    with pytest.raises(ValueError, match="the first column counts the rows"):
        read_text(tmp_path / "in.csv", "007,1.5,2,3\n008,4.5,5,6\n009,0.5,1,1\n")
