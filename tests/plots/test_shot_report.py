import shlex
import shutil

import numpy as np
import pytest

import tfp_profiles
from baselines.pedestal_simulator import PedestalScenario, simulate_pedestal_shot
from baselines.transport_simulator import charge_exchange
from tfp_profiles.data.status import format_flags
from tfp_profiles.plots.shot import build_shot_figure

UNIT = "</script><b id=injected>eV</b>"
SYSTEM = "it's $(edge)"
REJECTED_CHANNEL, FLAGGED_ROW = 7, 12


@pytest.fixture(scope="module")
def open_report(tmp_path_factory):
    """Opens the report of a result in an offline browser. Any script error or network request fails the tests."""
    api = pytest.importorskip("playwright.sync_api", reason="playwright is not installed")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    console_errors = []
    with api.sync_playwright() as playwright:
        browser_arguments = ["--disable-background-networking", "--disable-component-update"]
        browser = playwright.chromium.launch(executable_path=chromium, args=browser_arguments)

        def open_page(result):
            tfp_profiles.draw(result, path := tmp_path_factory.mktemp("report") / "shot.html")
            page = browser.new_page(
                offline=True,
                viewport={"width": 1500, "height": 2200},
                permissions=["clipboard-read", "clipboard-write"],
            )
            page.on("pageerror", lambda error: console_errors.append(error))
            page.on(
                "console", lambda message: message.type == "error" and console_errors.append(message.text)
            )
            page.on(
                "request", lambda request: request.url == path.as_uri() or console_errors.append(request.url)
            )
            page.goto(path.as_uri(), timeout=120_000)
            return page

        yield open_page
        browser.close()
    assert not console_errors


@pytest.fixture(scope="module")
def frames():
    """Frame 0 has no plasma, one frame has blind channels, and one ne channel reads far too high."""
    frames, rng = simulate_pedestal_shot(PedestalScenario(0.05), 30, 2000).frames, np.random.default_rng(0)
    frames.ne[:, REJECTED_CHANNEL] *= 8
    frames.ne[0] = frames.ne_error[0] * rng.normal(size=frames.channel_count)
    frames.ne[FLAGGED_ROW, 3:10] = 3e17 * rng.normal(size=7)
    system = np.where(np.arange(frames.channel_count) == 60, SYSTEM, "core")
    return frames.replace(units=frames.units | {"te": UNIT}, shot=UNIT, system=system, coordinate="rho_tor")


@pytest.fixture(scope="module")
def result(frames):
    return tfp_profiles.fit(frames, smooth_time=True, derived=True, exclude=f"system:{SYSTEM}")


@pytest.fixture(scope="module")
def page(open_report, result):
    return open_report(result)


def get_trace(page, plot, name, field="y"):
    script = "([plot, name, field]) => document.getElementById(plot).data.find(t => t.name === name)[field]"
    return np.array(page.evaluate(script, [plot, name, field]), float)


def click_point(page, plot, x, y):
    script = """([id, x, y]) => {
        const plot = document.getElementById(id), {xaxis, yaxis} = plot._fullLayout;
        const box = plot.getBoundingClientRect();
        return [box.x + xaxis._offset + xaxis.d2p(x), box.y + yaxis._offset + yaxis.d2p(y)];
    }"""
    page.mouse.move(*(location := page.evaluate(script, [plot, float(x), float(y)])))
    page.locator(f"#{plot} .hovertext").first.wait_for()
    page.mouse.click(*location)


def test_stepping_shows_each_frames_own_numbers(page, result):
    page.fill("#frame", "20")
    page.click("#next")
    page.keyboard.press("ArrowRight")
    assert page.inner_text("#caption") == "frame 22, t = 0.44 s: ok"
    frame = result.isel(frame=22)
    np.testing.assert_allclose(get_trace(page, "te-profile", "fit"), frame["te"])
    upper = get_trace(page, "ne-profile", "interval")[: result.sizes["point"]]
    np.testing.assert_allclose(upper, frame["ne"] + 1.96 * frame["ne_std"], rtol=1e-5)
    np.testing.assert_allclose(get_trace(page, "ne-gradient", "gradient"), frame["ne_gradient"])
    np.testing.assert_allclose(get_trace(page, "te-scaleLength", "scaleLength"), frame["te_a_over_l"])
    assert page.locator("#te-profile .point").count() == np.isfinite(frame["te_measured"]).sum()


def test_points_can_be_shown_as_measured(page, result):
    page.fill("#frame", "20")
    frame, channels = result.isel(frame=20), get_trace(page, "ne-profile", "points", "customdata").astype(int)
    calibrated = get_trace(page, "ne-profile", "points")
    page.uncheck("#calibrated")
    measured = get_trace(page, "ne-profile", "points")
    page.check("#calibrated")
    np.testing.assert_allclose(measured, frame["ne_measured"][channels], rtol=1e-6)
    np.testing.assert_allclose(measured / calibrated, frame["ne_gain"][channels], rtol=1e-6)


def test_a_rejected_channel_is_shown_as_rejected_and_has_no_gain(page):
    page.fill("#frame", "20")
    for plot in ("ne-profile", "ne-corrections"):
        assert get_trace(page, plot, "rejected", "customdata").tolist() == [REJECTED_CHANNEL]
    channels = get_trace(page, "ne-corrections", "gain", "customdata")
    assert len(channels) > 50
    assert REJECTED_CHANNEL not in channels


def test_a_click_on_a_flagged_frame_shows_it_with_its_cause(page, result):
    cause = format_flags(result["quality_flags"][FLAGGED_ROW].item()).split(", ")[0]
    assert cause
    listed = {int(text) for text in page.locator("#flags button").all_text_contents()}
    assert listed == set(np.flatnonzero(result["status"].values))
    page.click(f"#flag-{cause} button[value='{FLAGGED_ROW}']")
    assert page.inner_text("#caption").startswith(f"frame {FLAGGED_ROW},")
    assert cause in page.inner_text("#caption")


def test_a_frame_with_no_plasma_says_so(page):
    page.fill("#frame", "0")
    assert "no_plasma" in page.inner_text("#caption")
    assert np.isnan(get_trace(page, "te-profile", "fit")).all()


def test_a_click_on_a_time_trace_goes_to_its_frame(page, result):
    click_point(page, "te-history", result["time"][15], result["te"][15, 0])
    page.locator("#caption", has_text="frame 15,").wait_for()
    np.testing.assert_allclose(get_trace(page, "te-pedestal-width", "width"), result["te_pedestal_width"])
    click_point(page, "te-pedestal-width", result["time"][25], result["te_pedestal_width"][25])
    page.locator("#caption", has_text="frame 25,").wait_for()


def test_a_click_on_a_channel_builds_a_flag_that_excludes_it(page, frames, result):
    page.fill("#frame", "20")
    frame = result.isel(frame=20, channel=4)
    click_point(page, "te-profile", frame["channel_position"], frame["te_measured"] / frame["te_gain"])
    page.wait_for_function("document.getElementById('exclude').value.includes('te:4')")
    page.click("#copy")
    (flag,) = shlex.split(page.evaluate("navigator.clipboard.readText()"))
    assert flag == f"--exclude=system:{SYSTEM},te:4"
    weight = tfp_profiles.fit(frames[20], exclude=flag.removeprefix("--exclude="))["te_weight"][0]
    assert np.flatnonzero(weight.values == 0).tolist() == [4, 60]


def test_no_control_sends_data(page):
    titles = page.locator("#te-profile .modebar-btn").evaluate_all(
        "buttons => buttons.map(b => b.dataset.title)"
    )
    assert titles == ["Download plot as a PNG", "Zoom", "Pan", "Reset axes"]
    assert page.locator("body a[href], body form").count() == 0


def test_names_from_files_stay_text(page):
    assert page.locator("#injected").count() == 0
    assert page.inner_text("h1") == f"Shot {UNIT}"
    assert page.text_content("#te-profile .ytitle") == f"Te [{UNIT}]"


def test_ions_are_shown_with_their_nearest_measurements(open_report):
    ions = charge_exchange.simulate(20, 2003)
    ions = ions[ions.usable("ti").any(axis=1)]
    electrons = simulate_pedestal_shot(PedestalScenario(0.05), 8, 1).frames
    result = tfp_profiles.fit(electrons.replace(time=ions.time[2:10] + 0.001, ions=ions))
    page = open_report(result)
    page.fill("#frame", "3")
    page.uncheck("#calibrated")
    for q in ("ti", "omega_tor"):
        np.testing.assert_allclose(get_trace(page, f"{q}-profile", "fit"), result[q][3])
        channels = get_trace(page, f"{q}-profile", "points", "customdata").astype(int)
        assert np.nanmedian(
            get_trace(page, f"{q}-profile", "points") / getattr(ions, q)[5, channels]
        ) == pytest.approx(1)
    np.testing.assert_allclose(get_trace(page, "zeff-profile", "fit"), result["zeff"][3])
    labels = [axes.get_ylabel() for axes in build_shot_figure(result).axes]
    assert {"Te [eV]", "Ti [eV]", "omega_tor [rad/s]"} <= set(labels)


def test_figure_names_the_causes_of_flagged_frames(result):
    figure, causes = (
        build_shot_figure(result),
        format_flags(result["quality_flags"][FLAGGED_ROW].item()).split(", "),
    )
    assert any(causes[0] in text.get_text() for axes in figure.axes for text in axes.texts)
    labels = [label.get_text() for label in figure.axes[-1].get_yticklabels()]
    assert {*causes, "no_plasma"} <= {label.split()[0] for label in labels}


@pytest.mark.parametrize(
    ("rows", "suffix"), [(slice(None), "png"), ([25], "svg"), ([0], "pdf"), ([0, 1], "jpg")]
)
def test_figure_can_be_drawn_for_any_frame_selection(result, tmp_path, rows, suffix):
    tfp_profiles.draw(result.isel(frame=rows), path := tmp_path / f"shot.{suffix}")
    assert b"tfp-profiles" in path.read_bytes()
