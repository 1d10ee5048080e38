from io import BytesIO
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.spatial.distance import pdist, squareform

import jax_ordinal as jo

N = 100
NAMES = ["$x^$", "_a\nb", "y" * 300, *(f"$item^{item}^$" for item in range(3, N))]


@pytest.fixture(scope="module")
def table():
    points = np.random.default_rng(0).random((N, 2))
    return pd.DataFrame(squareform(pdist(points)) ** 3, NAMES, NAMES)


@pytest.fixture(scope="module")
def estimate(table):
    return jo.recover(table)


@pytest.fixture
def ax():
    return Figure().subplots()


def lines(ax):
    return {line.get_label(): line.get_xydata() for line in ax.lines}


def test_link_shows_each_pair(table, estimate, ax):
    assert jo.plot.link(estimate, table, ax=ax) is ax
    upper = np.triu_indices(N, 1)
    pairs = np.column_stack([table.to_numpy()[upper], np.asarray(estimate.distances)[upper]])
    np.testing.assert_array_equal(ax.collections[0].get_offsets(), pairs[pairs[:, 0].argsort()])


@pytest.mark.parametrize("sign", [1, -1])
def test_staircases_are_the_papers_bounds(table, sign, ax):
    values, bounds = table.to_numpy(), jo.chain_bounds(table)
    jo.plot.link(
        jo.recover(sign * table, similarity=sign < 0), sign * table, staircases=True, ax=ax
    )
    steps, heights = lines(ax)["paper's d+"].T
    np.testing.assert_allclose(heights[np.searchsorted(sign * steps, values)], bounds.upper)
    steps, heights = lines(ax)["paper's d-"].T
    below = np.searchsorted(sign * steps, values, "right") - 1
    np.testing.assert_allclose(heights[below], bounds.lower)
    assert ax.get_xlabel() == ("observed similarity" if sign < 0 else "observed dissimilarity")


def test_missing_pairs_leave_out_the_staircases_only(table):
    gappy = table.copy()
    gappy.iloc[0, 1] = gappy.iloc[1, 0] = np.nan
    estimate, (link, items) = jo.recover(gappy), Figure().subplots(2)
    jo.plot.link(estimate, gappy, staircases=True, ax=link)
    jo.plot.map(estimate, gappy, chain=True, ax=items)
    assert list(lines(link)) == ["link"]
    assert len(link.collections[0].get_offsets()) == N * (N - 1) // 2 - 1
    assert len(lines(items)["chain of midpoints"]) > 2


def test_map_draws_the_chain_through_the_items(table, estimate, ax):
    jo.plot.map(estimate, table, chain=True, ax=ax)
    points, chain = ax.collections[0].get_offsets(), np.asarray(jo.chain_bounds(table).chain)
    np.testing.assert_allclose(squareform(pdist(points)), estimate.distances, atol=0.01)
    np.testing.assert_array_equal(lines(ax)["chain of midpoints"], points[chain[chain >= 0]])


def test_the_papers_marks_are_drawn_only_on_request(table, estimate):
    link, items, _ = jo.plot.overview(estimate, table).axes
    assert list(lines(link)) == ["link"] and "chain of midpoints" not in lines(items)
    assert items.get_title() == "stress 0.000 on a plane"


def test_categories_are_matched_by_label_and_stay_text(table, ax):
    kinds = pd.Series(["_a", "$b^$", None, "c"] * (N // 4), NAMES, name="$soil^$")
    ordination = jo.ordinate(table)
    jo.plot.map(ordination, color=kinds.iloc[:0:-1], ax=ax)
    legend = [text.get_text() for text in ax.get_legend().get_texts()]
    assert legend == ["$b^$", "_a", "c", "no value (26)"]
    np.testing.assert_array_equal(ax.collections[0].get_offsets(), ordination.coordinates[1::4])
    ax.figure.savefig(BytesIO(), format="png")


@pytest.mark.parametrize("form", [dict, pd.Series, lambda values: list(values.values())])
def test_measurements_get_a_colour_bar(table, form, ax):
    jo.plot.map(jo.ordinate(table), color=form(dict(zip(NAMES, range(N), strict=True))), ax=ax)
    assert ax.collections[0].colorbar and ax.get_legend() is None
    np.testing.assert_array_equal(ax.collections[0].get_array(), range(N))


def test_many_categories_make_a_short_legend(estimate, ax):
    jo.plot.map(estimate, color=NAMES, ax=ax)
    assert [text.get_text() for text in ax.get_legend().get_texts()][14:] == ["86 rarer"]


@pytest.mark.parametrize(
    ("color", "cause"),
    [
        ([1, 2], "each of the 100"),
        (pd.Series(range(N)), "by label"),
        (pd.Series([1, 2], ["$x^$"] * 2), "several"),
    ],
)
def test_colours_that_do_not_match_are_refused(estimate, color, cause, ax):
    with pytest.raises(ValueError, match=cause):
        jo.plot.map(estimate, color=color, ax=ax)


def test_curved_maps_keep_their_distances(rng):
    points = rng.uniform(-0.6, 0.6, (N, 2))

    def drawn(curvature):
        parts = 2 * points, 0.1, curvature, 1.0, 0, N
        ax = jo.plot.map(jo.Ordination(*map(np.asarray, parts)), ax=Figure().subplots())
        return ax.collections[0].get_offsets().T

    np.testing.assert_allclose(drawn(-1.0), points.T)
    east, north = drawn(1.0)  # Hammer's projection, inverted
    depth = np.sqrt(1 - (east / 4) ** 2 - (north / 2) ** 2)
    np.testing.assert_allclose(depth * north, 2 * points[:, 1] / (1 + np.sum(points**2, axis=1)))


def test_dimensions_peak_at_the_true_geometry(rng, ax):
    points = rng.normal(size=(N, 4))
    chords = pdist(points / np.linalg.norm(points, axis=1, keepdims=True))
    jo.plot.dimensions(chords * rng.lognormal(0, 0.02, len(chords)), dims=[2, 3], ax=ax)
    flat, spherical = (lines(ax)[kind][:, 1] for kind in ("flat", "spherical"))
    assert spherical[1] > 0.95 > max(spherical[0], *flat)


def test_map_labels_are_limited_and_apart(estimate, ax):
    jo.plot.map(estimate, max_labels=15, ax=ax)
    ax.figure.draw_without_rendering()
    boxes = [text.get_window_extent() for text in ax.texts]
    assert len(boxes) == 15
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))


def test_misfit_lists_the_worst_first(estimate, ax):
    jo.plot.misfit(estimate, worst=5, ax=ax)
    assert [bar.get_width() for bar in ax.patches] == sorted(estimate.misfit.tolist())[:-6:-1]


def test_labels_stay_text(table, estimate):
    figure = jo.plot.overview(estimate, table)
    ax = jo.plot.misfit(estimate, worst=N, ax=figure.add_axes((0.5, 0, 0.5, 1)))
    figure.savefig(BytesIO(), format="png")  # mathtext would raise on "$x^$"
    shown = [label.get_text() for label in ax.get_yticklabels()]
    assert {"$x^$", "_a b"} < set(shown)
    assert max(map(len, shown)) < 30


def test_the_wrong_input_is_refused(table, estimate, ax):
    with pytest.raises(TypeError, match="result of `recover`"):
        jo.plot.map(table, ax=ax)
    with pytest.raises(ValueError, match="x has 40 items"):
        jo.plot.link(estimate, table.iloc[:40, :40], ax=ax)
    with pytest.raises(ValueError, match="in order"):
        jo.plot.link(estimate, table.iloc[::-1], ax=ax)
