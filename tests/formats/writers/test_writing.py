import numpy as np
import pandas as pd
import pytest
import xarray as xr
from freeqdsk import peqdsk

from tests.formats.samples import build_frames, build_result, compute_ne_e19, compute_te_kev
from tfp_profiles import ProfileError, formats, read
from tfp_profiles.cli import paths

RHO = np.linspace(0, 1, 11)
SCALE = np.array([[1], [3]])


def split_into_chunks(result):
    return [result.isel(frame=slice(0, 2)), result.isel(frame=slice(2, None))]


def test_the_result_file_holds_whatever_it_is_given(tmp_path):
    result = build_result().assign(
        te_samples=(("frame", "sample", "point"), np.arange(72.0).reshape(3, 2, 12)),
        te_pedestal_width=("frame", [0.1, np.nan, 0.2]),
        system=("channel", ["core", "core", "edge", "é"]),
    )
    formats.write_result(tmp_path / "fit.h5", split_into_chunks(result))
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "fit.h5"), result)


@pytest.mark.parametrize(("name", "separator"), [("fit.csv", ","), ("fit.tsv", "\t")])
def test_csv(tmp_path, name, separator):
    result = build_result().assign_coords(shot=("frame", ["=1+1", "@x", "a,b"]))
    formats.write_result(tmp_path / name, split_into_chunks(result))
    table = pd.read_csv(tmp_path / name, sep=separator)
    np.testing.assert_array_equal(np.float32(table["te [keV]"]).reshape(3, 12), result["te"])
    np.testing.assert_allclose(table["rho_tor"][:12], result["position"])
    assert table[["frame", "shot", "time [ms]", "status"]][::12].values.tolist() == [
        [0, "'=1+1", 100, "ok"],
        [1, "'@x", 200, "too_few_points"],
        [2, "a,b", 300, "novel"],
    ]
    with pytest.raises(ProfileError, match="result of a fit"):
        read(tmp_path / name)


@pytest.mark.parametrize("name", ["fit.imas.nc", "fit.imas"])
def test_imas_validates_and_reads_back(tmp_path, name):
    imas = pytest.importorskip("imas")
    path = tmp_path / name
    formats.write_result(path, split_into_chunks(build_result()))
    with imas.DBEntry(str(path) if path.is_file() else f"imas:hdf5?path={path}", "r") as entry:
        profiles = entry.get("core_profiles")
    profiles.validate()
    np.testing.assert_allclose(
        [profiles.time, [item.time.value for item in profiles.profiles_1d]], [[0.1, 0.3]] * 2
    )
    electrons = [item.electrons for item in profiles.profiles_1d]
    assert [item.temperature_validity.value for item in electrons] == [0, -1]
    assert profiles.profiles_1d[0].grid.rho_tor_norm[-1] == 1
    for node, expected in {
        "temperature": 1e3 * compute_te_kev(RHO),
        "temperature_error_upper": 1e2 * compute_te_kev(RHO),
        "density": 1e19 * compute_ne_e19(RHO),
        "density_thermal": 1e19 * compute_ne_e19(RHO),
    }.items():
        np.testing.assert_allclose([item[node].value for item in electrons], SCALE * expected, rtol=1e-6)
    np.testing.assert_allclose(electrons[0].density_fit.chi_squared, [1, 0, 0], atol=1e-4)
    points = read(path)
    np.testing.assert_allclose(points.position[0], [0.3, 0.6, 1.05])
    np.testing.assert_allclose(
        points.te, 1e3 * build_result()["te_measured"].values[::2, [0, 2, 3]], rtol=1e-6
    )


def test_ufiles_in_fortran_columns(tmp_path):
    formats.write_result(tmp_path / "fit.ufiles", split_into_chunks(build_result(time=(300.0, 200.0, 100.0))))
    for name, unit, expected in (
        ("TER", "eV", 1e3 * compute_te_kev(RHO)),
        ("NER", "cm**-3", 1e13 * compute_ne_e19(RHO)),
    ):
        lines = (tmp_path / f"fit.ufiles/F4711.{name}").read_text().splitlines()
        assert {line.index(";") for line in lines[:9]} == {31}
        assert (lines[5][21:31].strip(), int(lines[7][:31]), int(lines[8][:31])) == (unit, 11, 2)
        numbers = [float(line[i : i + 13]) for line in lines[9:-3] for i in range(1, len(line), 13)]
        np.testing.assert_allclose(numbers, [*RHO, 0.1, 0.3, *(SCALE[::-1] * expected).ravel()], rtol=2e-6)


def test_pfiles_from_rho_pol_have_derivatives_in_psi_n(tmp_path):
    formats.write_result(tmp_path / "fit.pfiles", [build_result("rho_pol", time=(100.0, 200.0, 300.25))])
    names = sorted(path.name for path in (tmp_path / "fit.pfiles").iterdir())
    assert names == ["p004711.00100", "p004711.00300_250"]
    with (tmp_path / "fit.pfiles" / names[0]).open() as file:
        profiles = peqdsk.read(file)["profiles"]
    np.testing.assert_allclose(profiles["te"]["psinorm"], RHO**2, atol=1e-6)
    np.testing.assert_allclose(
        [profiles["te"]["data"], profiles["te"]["derivative"]], [compute_te_kev(RHO), [-1.6] * 11]
    )
    np.testing.assert_allclose(profiles["ne"]["data"], compute_ne_e19(RHO) / 10, atol=1e-6)


def test_a_grid_that_steps_over_the_boundary_ends_on_it(tmp_path):
    formats.write_result(tmp_path / "fit.pfiles", [build_result("psi_n", grid=np.linspace(-0.2, 1.13, 100))])
    with (tmp_path / "fit.pfiles/p004711.00100").open() as file:
        te = peqdsk.read(file)["profiles"]["te"]
    assert te["psinorm"][[0, -1]].tolist() == [0, 1]
    np.testing.assert_allclose(te["data"], compute_te_kev(te["psinorm"]), atol=1e-4)


def test_a_quantity_that_a_frame_lacks_is_left_out(tmp_path):
    result = build_result()
    result["ne"][0] = np.nan
    formats.write_result(tmp_path / "fit.ufiles", [result])
    text = (tmp_path / "fit.ufiles/F4711.NER").read_text()
    assert "NAN" not in text and int(text.splitlines()[8][:31]) == 1


@pytest.mark.parametrize(
    ("result", "cause"),
    [
        (build_result("rho_pol"), "needs rho_tor"),
        (build_result(status=(2, 3, 4)), "no frame was fitted"),
        (build_result(units={"ne": "arb"}), "needs ne in m"),
        (build_result(units={"time": "unknown"}), "--units=time"),
        (build_result(time=(1.0, 2.0, 1.0)), "different time"),
        (build_result(grid=np.linspace(0.8, 1.1, 9)), "--grid"),
        (build_result().assign_coords(shot=("frame", [1, 1, 2])), "one shot"),
    ],
)
def test_refusals_leave_nothing(tmp_path, result, cause):
    with pytest.raises(ProfileError, match=cause):
        formats.write_result(tmp_path / "fit.ufiles", split_into_chunks(result))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["fit.h5", "fit.csv"])
def test_a_fit_that_stops_leaves_the_old_file(tmp_path, name):
    def chunks():
        yield build_result()
        raise KeyboardInterrupt

    (tmp_path / name).write_text("old")
    with pytest.raises(KeyboardInterrupt):
        formats.write_result(tmp_path / name, chunks(), overwrite=True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("name", "coordinate", "ne_unit", "cause"),
    [
        ("fit.xyz", "rho_tor", "m^-3", "--output_format"),
        ("fit.imas.nc", "major_radius", "m^-3", "Pass --equilibrium with one that has the safety factor"),
        ("fit.pfiles", "rho_tor", "m^-3", "needs psi_n"),
        ("fit.ufiles", "rho_tor", "arb", 'ne is in "arb"'),
    ],
)
def test_the_output_is_validated_before_the_fit(tmp_path, name, coordinate, ne_unit, cause):
    with pytest.raises(ProfileError, match=cause):
        formats.validate_output(tmp_path / name, build_frames(coordinate=coordinate, units={"ne": ne_unit}))


def test_an_empty_output_directory_is_accepted(tmp_path):
    (path := tmp_path / "fit.ufiles").mkdir()
    formats.validate_output(paths.validate_output(str(path), is_directory=None))
    formats.write_result(path, [build_result()])
    assert sorted(item.name for item in path.iterdir()) == ["F4711.NER", "F4711.TER"]
