import io
import shutil
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib import font_manager
from PIL import Image

import symgd
from symgd import Model, SymgdError
from symgd.fitting import progress

B = {"x": [1, 2, 3, 4, 5], "z": [1, 0, 0, 1, 1], "y": [3.1, 4.9, 7.2, 8.8, 11.1]}
LINE = Model("y = w*x + b")


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def fit():
    return LINE.fit(B, learning_rate=0.02, epochs=12)


def test_the_default_figure_shows_the_fit(fit):
    data, residuals, descent, loss = fit.plot().axes
    x, y = data.lines[1].get_data()
    np.testing.assert_allclose(y, fit.params["w"] * x + fit.params["b"])
    np.testing.assert_allclose(
        sorted(residuals.lines[0].get_ydata()), sorted(B["y"] - fit.predict(B))
    )
    np.testing.assert_allclose(descent.lines[0].get_xydata(), fit.history.path)
    np.testing.assert_allclose(loss.lines[0].get_ydata(), fit.history.loss)
    assert (data.get_xlabel(), descent.get_ylabel()) == ("x", "b")


def test_one_plot_on_given_axes():
    fit, ax = Model("y = dot(w, X) + b").fit(B), plt.subplot()
    assert fit.plot("contour", params=["b", "w[z]"], ax=ax) is ax
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("b", "w[z]")
    assert fit.plot("fit").get_ylabel() == "predicted y"
    assert fit.plot("surface").name == "3d"
    with pytest.raises(SymgdError, match="Choose from"):
        fit.plot("pie")


def test_steps_lie_on_the_function():
    ax = symgd.maximize("5 - (x - 3)^2", learning_rate=0.1).plot("contour")
    x, y = ax.lines[1].get_data()
    np.testing.assert_allclose(y, 5 - (x - 3) ** 2)


@pytest.mark.parametrize(("centre", "spread"), [(120, 35), (2000, 6), (0, 1)])
def test_contours_of_a_narrow_bowl_are_whole_ellipses(centre, spread):
    x, noise = np.random.default_rng(0).normal(size=(2, 40))
    x = centre + spread * x
    y = 2 * x + 90 + spread * noise
    (contours,) = LINE.fit({"x": x, "y": y}).plot("contour").collections
    lowest = np.var(y - np.polyval(np.polyfit(x, y, 1), x))
    assert len(contours.allsegs) > 10
    for pieces in contours.allsegs:
        assert len(pieces) == 1 or not any(np.allclose(p[0], p[-1]) for p in pieces)
        w, b = np.concatenate(pieces).T[:, :, None]
        radii = np.sqrt(np.mean((w * x + b - y) ** 2, axis=1) - lowest)
        np.testing.assert_allclose(radii, radii.mean(), rtol=0.05)


def test_many_rows_are_sampled():
    x = np.linspace(0, 1, 200_000)
    ax = LINE.fit({"x": x, "y": np.sin(x)}).plot("fit")
    assert len(ax.lines[0].get_xdata()) == 3000
    assert "3,000 of 200,000" in ax.get_title()


def test_comparison_takes_a_divergence(fit):
    with pytest.raises(symgd.DivergenceError) as caught:
        LINE.fit(B, learning_rate=0.1)
    paths, losses = symgd.compare([fit, caught.value]).axes
    assert [text.get_text() for text in paths.get_legend().get_texts()] == [
        "batch, rate 0.02",
        "batch, rate 0.1",
    ]
    np.testing.assert_allclose(losses.lines[1].get_ydata(), caught.value.history.loss)


def test_animation(fit, tmp_path):
    fit.save_plot(tmp_path / "descent.gif")
    assert Image.open(tmp_path / "descent.gif").n_frames == 13


def test_labels_find_a_font_and_stay_text():
    if not any("CJK" in font.name for font in font_manager.fontManager.ttflist):
        pytest.skip("no CJK font is installed")
    figure = (
        Model(r"薪资 = w*`年龄 $\oops$` + b").fit({r"年龄 $\oops$": B["x"], "薪资": B["y"]}).plot()
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Glyph")
        figure.savefig(io.BytesIO())
    assert "CJK" in figure.axes[0].yaxis.label.get_fontfamily()[-1]


def test_the_report_in_a_browser(tmp_path):
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    name = "<script>x & 5%_</script>"
    Model(f"y = w*`{name}` + b").fit({name: B["x"], "y": B["y"]}).report(tmp_path / "fit.html")
    with sync_playwright() as playwright:
        page, requests = (
            playwright.chromium.launch(executable_path=chromium).new_page(offline=True),
            [],
        )
        page.on("request", lambda request: requests.append(request.url))
        page.goto((tmp_path / "fit.html").as_uri())
        assert all(url.startswith(("file:", "data:")) for url in requests)
        assert page.locator("script, merror").count() == 0
        assert page.evaluate("document.querySelector('img').naturalWidth") > 500
        above, below = (
            page.locator("mfrac").first.locator("> *").nth(k).bounding_box() for k in (0, 1)
        )
        assert above["y"] + above["height"] <= below["y"]
        left = page.locator("mfrac:has(+ mfrac)").first.bounding_box()
        right = page.locator("mfrac + mfrac").first.bounding_box()
        assert right["x"] - left["x"] - left["width"] > 3
        assert name in page.locator(".equations").first.text_content().replace("\xa0", " ")
        assert "1.99" in page.inner_text("table")
        assert "def gradient(" in page.inner_text("pre")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_shows_only_on_a_terminal(is_terminal, monkeypatch, capsys):
    monkeypatch.setattr(progress, "_PATIENCE", -1)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("sys.stderr.isatty", lambda: is_terminal)
    monkeypatch.delitem(progress.sys.modules, "ipykernel", raising=False)
    LINE.fit(B, learning_rate=0.01, epochs=5)
    assert ("epoch" in capsys.readouterr().err) == is_terminal


def test_a_callback_prints_past_the_progress_bar(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_PATIENCE", -1)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    LINE.fit(B, learning_rate=0.01, epochs=30, callback=lambda *_: print("step"))
    assert capsys.readouterr().out == "step\n" * 30
