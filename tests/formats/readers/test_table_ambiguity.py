"""Tables that invite a silent misreading give the right frames or name the cause."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.formats.samples import write_file
from tfp_profiles import ProfileError, read

TWO_PROFILES = [[9, 7], [8, 6]]


@pytest.fixture(scope="module")
def read_text(tmp_path_factory):
    path = tmp_path_factory.mktemp("table") / "shot.csv"
    return lambda text, **options: read(write_file(path, text), **options)


@pytest.mark.parametrize("label", ["Shot #", "#shot", "SHOT NO.", "pulse_id", "t_sec", "Time (us)", "time:"])
def test_spellings_of_shot_and_time_separate_frames(read_text, label):
    frames = read_text(f"R,{label},Te\n1.5,1,9\n2,1,7\n1.501,2,8\n2.001,2,6\n")
    assert frames.te.tolist() == TWO_PROFILES


@given(
    order=st.permutations(range(12)),
    shift=st.sampled_from([0, 0.001, 0.05]),
    values=st.sampled_from([("1", "2"), ("a", "b"), ("0.10", "0.25")]),
)
def test_an_unknown_column_that_separates_profiles_is_refused(read_text, order, shift, values):
    rows = [
        f"7,{value},{1 + 0.1 * i + k * shift},{9 - i + k}" for k, value in enumerate(values) for i in range(6)
    ]
    text = "\n".join(["shot,lauf,R,Te", *(rows[index] for index in order)])
    with pytest.raises(ProfileError, match=r'"lauf" was not understood.*--columns'):
        read_text(text)
    assert read_text(text, columns="frame=lauf").te.tolist() == [[9, 8, 7, 6, 5, 4], [10, 9, 8, 7, 6, 5]]
    assert len(read_text(text, columns="ignore=lauf")) == 1


def test_columns_that_describe_channels_are_only_named(read_text):
    rows = [f"1,{1 + i / 10},{9 - i},{int(i in (1, 6))},{i // 4},{i * 7 % 5 + i / 9}" for i in range(8)]
    frames = read_text("\n".join(["time,R,Te,flag,bundle,chi2", *rows]))
    assert (frames.te.shape, frames.unread_columns) == ((1, 8), ("flag", "bundle", "chi2"))


@pytest.mark.parametrize(
    ("titles", "header", "time", "unit"),
    [
        (["# shot 12, t = 0.1 s", "# shot 12, t = 0.2 s"], "R,Te\n", [0.1, 0.2], "s"),
        (["Time: 100 ms", "Time: 200 ms"], "R,Te\n", [100, 200], "ms"),
        (["# t=1", "# t=2"], "", [1, 2], "unknown"),
    ],
)
def test_blocks_take_their_time_from_their_titles(read_text, titles, header, time, unit):
    frames = read_text(f"{titles[0]}\nR,Te\n1.5,9\n2,7\n\n{titles[1]}\n{header}1.501,8\n2.001,6\n")
    assert (frames.te.tolist(), frames.time.tolist(), frames.units["time"]) == (TWO_PROFILES, time, unit)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["#1", "#2", "E1"], [9, 8, 7]),
        (["#1", "#2", "#3"], [9, 8, 7]),
        (["1", "#2", "3"], [9, 7]),
        (["E1", "#E2", "E3"], [9, 7]),
        (["E1", "# 2", "E3"], [9, 7]),
    ],
)
def test_a_hash_begins_a_channel_name_or_a_comment(read_text, names, expected):
    rows = [f"{name},{1 + i},{9 - i}" for i, name in enumerate(names)]
    assert read_text("\n".join(["channel,R,Te", *rows])).te.tolist() == [expected]


def test_a_commented_row_of_numbers_stays_a_comment(read_text):
    assert read_text("R,Te\n1,9\n#2,8\n3,7  # checked\n").te.tolist() == [[9, 7]]


@pytest.mark.parametrize(
    ("labels", "time"),
    [
        ("Te [eV]-0.1s,Te [eV]-0.2s", [0.1, 0.2]),
        ("Te-0.1 [eV],Te-0.2 [eV]", [0.1, 0.2]),
        ("Te - 0.1 s,Te - 0.2 s", [0.1, 0.2]),
        ("Te_-0.2,Te_-0.1", [-0.2, -0.1]),
        ("Te t=-0.2,Te t=-0.1", [-0.2, -0.1]),
        ("Te -0.1,Te 0.1", [-0.1, 0.1]),
        ("Te (t=0.1s) [eV],Te (t=0.2s) [eV]", [0.1, 0.2]),
    ],
)
def test_a_dash_before_a_time_is_a_sign_or_a_separator(read_text, labels, time):
    frames = read_text(f"R,{labels}\n1,9,8\n2,7,6\n")
    assert (frames.time.tolist(), frames.te.tolist()) == (time, TWO_PROFILES)


@pytest.mark.parametrize("header", ["R,T [eV],dT [eV],n [m^-3]", "R,T,T_err,n\nm,keV,keV,1e19 m^-3"])
def test_a_bare_symbol_is_known_by_its_unit(read_text, header):
    frames = read_text(f"{header}\n1,9,1,4\n2,7,2,3\n")
    assert (frames.te.tolist(), frames.te_error.tolist(), frames.ne.tolist()) == (
        [[9, 7]],
        [[1, 2]],
        [[4, 3]],
    )


def test_three_decimals_are_no_thousands_where_the_units_say_so(read_text):
    assert read_text("R [m];Te [keV]\n1.700;2.100\n1.800;1.400\n").te.tolist() == [[2.1, 1.4]]


def test_ions_and_electrons_in_one_table(read_text):
    frames = read_text(
        "R [m],Te [eV],T_i [keV],Ti_err,v_tor [km/s],dvtor\n1,900,1.1,0.1,-20,2\n2,700,0.8,0.1,5,1\n"
    )
    electrons, ions = frames.to_units({"vtor": "m/s"}).split_diagnostics()
    assert (electrons.quantities, ions.quantities) == (("te", "ne"), ("ti", "vtor"))
    np.testing.assert_allclose(
        [ions.ti[0], ions.vtor[0], ions.vtor_error[0]], [[1.1, 0.8], [-2e4, 5e3], [2e3, 1e3]]
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("R,Te\n1.5,9\n2,7\nR,Te\n1.501,8\n2.001,6\n", "line 5 starts another profile"),
        ("R Te\n1.5 9\n2 7\n\n1.52 8\n2.02 6\n", "line 5 starts another profile"),
        ("R,Te,dTe,ne\n1,9,1,4\n2,4\n3,7,1,3\n", "line 3 has 2 cells"),
        ("R;Te\n1;1.400\n2;900\n", "line 2.*decimals or thousands"),
        ("R [mm]\tTe [keV]\n1.700\t2\n1.800\t1\n", "line 2.*decimals or thousands"),
        ("R,T,ne\n1,900,4\n2,700,3\n3,500,2\n", '"T" was read as the time'),
        ("R,Te -0.1,Te -0.2\n1,9,8\n", "minus sign or a separator"),
        ("R,temperature,vtor\n1,900,4\n", "could be te or ti"),
        ("R,Z,Te\n1.9,0.1,9\n1.9,0.4,8\n1.9,0.7,2\n1.5,0,9\n1.7,0,9\n", "several chords.*--equilibrium"),
    ],
)
def test_the_cause_is_named(read_text, text, cause):
    with pytest.raises(ProfileError, match=cause):
        read_text(text)


def test_a_remark_that_names_another_shot_does_not_split_a_profile(read_text):
    text = "# shot 4711\nR,Te\n1,9\n1.5,8\n# edge system, calibrated in shot 4700\n2,7\n2.1,6\n"
    assert read_text(text).te.tolist() == [[9, 8, 7, 6]]


def test_a_channel_name_is_no_title_or_comment_in_a_sparse_row(read_text):
    header = "channel,R,Te,dTe,ne,dne,Ti,dTi\n"
    assert read_text(header + "#1,1,9,,,,,\nT2,2,8,,,,,\n").te.tolist() == [[9, 8]]
    with pytest.raises(ProfileError, match="line 3 has 2 cells"):
        read_text(header + "T1,1,9,,,,,\nT2,2\n")
