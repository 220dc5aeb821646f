import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.formats.samples import assert_frames_equal, write_file
from tfp_profiles import Frames, ProfileError, read

HEADER = "time [s],R [m],Te [keV],Te_err [keV],ne [1e19 m^-3],ne_err [1e19 m^-3]"
ROWS = ["0.1,1.7,2.1,0.1,4.1,0.2", "0.1,1.9,1.5,0.2,3.6,0.3", "0.2,1.7,2.2,0.1,4.3,0.2", "0.2,1.9,,,3.7,0.4"]
CLEAN = "\n".join([HEADER, *ROWS]) + "\n"
EXPECTED = Frames(
    position=[1.7, 1.9],
    coordinate="major_radius",
    te=[[2.1, 1.5], [2.2, np.nan]],
    te_error=[[0.1, 0.2], [0.1, np.nan]],
    ne=[[4.1, 3.6], [4.3, 3.7]],
    ne_error=[[0.2, 0.3], [0.2, 0.4]],
    time=[0.1, 0.2],
    units={"position": "m", "te": "keV", "ne": "1e19 m^-3", "time": "s"},
)


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("table") / "shot.csv"
    return lambda text, **options: read(write_file(path, text), **options)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(
    rows=st.permutations([*ROWS, "", ",,,,,"]),
    separator=st.sampled_from([",", ";", "\t", "|", ", "]),
    decimal=st.sampled_from(".,"),
    end=st.sampled_from(["\n", "\r\n", "\r"]),
    start=st.sampled_from(["", "\ufeff"]),
    title=st.sampled_from([[], ["Te and ne against R, shot 12", ""], ["# time,1.5"], ["sep=;"]]),
    case=st.sampled_from([str, str.upper, str.lower]),
)
def test_a_table_however_saved_gives_the_clean_result(
    load, rows, separator, decimal, end, start, title, case
):
    lines = [line.replace(",", separator) for line in [case(HEADER), *rows]]
    if "," not in separator:
        lines = [line.replace(".", decimal) for line in lines]
    assert_frames_equal(load(start + end.join([*title, *lines, ""])), EXPECTED)


@pytest.mark.parametrize(
    "header",
    [
        "t,R,T_e,dTe,n_e,dn_e\ns,m,keV,keV,1e19 m^-3,1e19 m^-3",
        "Time (s),Major radius (m),Te (keV),Te error (keV),ne (1e19 m^-3),sigma_ne",
        "# time_s,R_m,Te_keV,Te_err_keV,ne_1e19_m^-3,ne_std",
    ],
)
def test_other_headers(load, header):
    assert_frames_equal(load("\n".join([header, *ROWS])), EXPECTED)


def test_columns_separated_by_spaces(load):
    assert_frames_equal(load("# " + CLEAN.replace(",,,", ",nan,nan,").replace(",", "  ")), EXPECTED)


def test_tables_pasted_together_count_each_row_once(load):
    assert_frames_equal(load(CLEAN + CLEAN + "Exported by hand\n"), EXPECTED)


def test_flags_name_what_the_file_does_not(load):
    frames = load(
        "\n".join(["a,b,c,d,e,f", *ROWS]),
        columns="time=a,position=b,te=c,te_error=d,ne=e,ne_error=f",
        units=EXPECTED.units,
        coordinate="major_radius",
    )
    assert_frames_equal(frames, EXPECTED)


@pytest.mark.parametrize(("unit", "expected"), [("eV", [0.05, 0.02]), ("%", [1.0, 0.2])])
def test_errors_in_another_unit(load, unit, expected):
    frames = load(f"R,Te [keV],Te_err [{unit}]\n1.5,2,50\n1.6,1,20\n")
    np.testing.assert_allclose(frames.te_error, [expected])


def test_a_corrected_unit_also_corrects_the_errors(load):
    frames = load(CLEAN, units="te=eV")
    assert frames.units["te"] == "eV"
    np.testing.assert_array_equal(frames.te_error, EXPECTED.te_error)


def test_the_coordinate_chooses_among_positions_and_never_relabels(load):
    text = "R,psi_n,Te\n1.8,0.04,5\n2.1,0.64,4\n"
    assert load(text, coordinate="major_radius").position.tolist() == [[1.8, 2.1]]
    np.testing.assert_allclose(load(text, coordinate="rho_pol").position, [[0.2, 0.8]])
    with pytest.raises(ProfileError, match="is major_radius, not rho_tor"):
        load(CLEAN, coordinate="rho_tor")


def test_a_vertical_chord_is_read_against_height(load):
    frames = load("R,Z,Te\n1.94,0.1,5\n1.94,0.6,4\n")
    assert (frames.coordinate, frames.position.tolist()) == ("height", [[0.1, 0.6]])


def test_a_channel_column_follows_channels_that_move(load):
    frames = load("t,channel,psi_n,Te\n1,9,0.1,5\n1,10,0.5,4\n2,10,0.52,3\n")
    np.testing.assert_array_equal(frames.te, [[5, 4], [np.nan, 3]])


def test_shots_at_one_time_stay_apart(load):
    frames = load("shot,t,R,Te\n8,1,1.5,4\n7,1,1.5,5\n")
    assert (frames.shot.tolist(), frames.te.tolist()) == ([7, 8], [[5], [4]])


def test_an_error_column_under_an_unknown_name_gives_a_warning(load, caplog):
    load("t,R,Te,Fehler\n1,1.5,4,1\n")
    assert 'found no ne or te_error. If it is among "Fehler"' in caplog.text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("rho,Te\n0.1,5\n", 'what coordinate "rho"'),
        ("R,psi_n,Te\n1,0.1,5\n", "could each be the position"),
        ("R,Te,T_e\n1,5,6\n", "could both be te"),
        ("R;Te\n2;1,200\n3;1,500\n", "line 2.*decimals or thousands"),
        ("R;Te\n1,5;1.200\n", "decimals or thousands"),
        ("R,Te\n1,5,200\n", "line 2 has 3 cells"),
        ("R,Te,ne\n1,5,2\n2,4", "line 3 has 2 cells"),
        ("R,Te\n1,5\n2,high\n", 'line 3: "high" under "Te"'),
        ("t,R,Te\n1,1,5\n,2,4\n", "line 3.*gives no time"),
        ("Zeit,R,Te\n1,1,5\n1,2,4\n2,1,6\n2,2,3\n", '"Zeit" was not understood.*--columns'),
        ("t,channel,R,Te\n1,1,1,5\n1,1,2,4\n", "two different rows"),
        ('R,Te,note\n1,5,"open\n2,4,x\n', "quotation mark"),
        ("R,Zeff\n1,5\n", "holds no profile"),
        ("R,Te\n", "no rows"),
        ("R,Te\n1,5\n".encode("utf-16"), "UTF-8"),
        ("rho_pol [m],Te\n1,5\n", "has no unit"),
        ("R,1.5,2.5\n1,5,6\n", r"te=\*"),
        ("R,Te_1,Te_1.0\n1,5,6\n", "second time"),
        ("R,Te_1,Te_err_2\n1,5,6\n", "te_error at 2 but no te"),
        ("R,Te\n" + "".join(f"{i},5\n" for i in range(4001)), "over the limit"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_an_ambiguous_table_gets_its_cause(load, text, cause):
    with pytest.raises(ProfileError, match=rf"shot\.csv: .*{cause}"):
        load(text)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("R,20.5,20.5_err,10,10_err\nmm,eV,eV,eV,eV\n600,3,1,4,2\n500,7,5,8,6\n", {"units": "time=ms"}),
        ("R [mm];Te 20,5ms [eV];dTe 20,5ms [eV];Te t=10 ms [eV];dTe@10\n500;7;5;8;6\n600;3;1;4;2\n", {}),
        (
            "R,20.5,err_20.5,10,err_10\n500,7,5,8,6\n600,3,1,4,2\n",
            {"columns": "te=*", "units": "te=eV,position=mm,time=ms"},
        ),
    ],
)
def test_wide_tables(load, text, options):
    expected = Frames(
        position=[500, 600],
        coordinate="major_radius",
        te=[[8, 4], [7, 3]],
        te_error=[[6, 2], [5, 1]],
        time=[10.0, 20.5],
        units={"position": "mm", "te": "eV", "time": "ms"},
    )
    assert_frames_equal(load(text, **options), expected)
