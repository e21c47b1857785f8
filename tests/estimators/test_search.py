import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from csiloc.estimators.neighbours.search import DotIndex, largest, page_order
from csiloc.estimators.scans.sorensen import Readings, ScanIndex, whole
from csiloc.features.legendre import unit_norm


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(st.integers(1, 12), st.integers(12, 3000), st.sampled_from([1, 40]))
def test_largest_equals_a_full_sort(count, width, rows):
    scores = np.random.default_rng(width).normal(size=(rows, width))
    np.testing.assert_array_equal(largest(scores, count), np.argsort(-scores)[:, :count])


@pytest.mark.parametrize("vectors", [np.zeros((1000, 3)), np.random.default_rng(0).normal(size=(1003, 5))])
def test_the_page_order_holds_every_row_once(vectors):
    assert sorted(page_order(vectors.astype("f4"))) == list(range(len(vectors)))


def smooth_field(samples, seed):
    position = np.random.default_rng(seed).random((samples, 2))
    return unit_norm(np.cos(position @ np.random.default_rng(0).normal(0, 9, (2, 24)) + np.arange(24))).astype("f4")


def test_an_index_finds_the_best_matches_alone_as_in_a_batch():
    vectors, queries = smooth_field(8003, 1), smooth_field(200, 2)
    vectors = vectors[page_order(vectors)]
    queries[0] = vectors[-1]
    pages = DotIndex.pages_to_read(vectors, 8)
    assert pages
    index = DotIndex(vectors, pages)
    found = np.sort(index.search(queries, 8))
    assert 8002 in found[0]
    assert (found == np.sort(largest(queries @ vectors.T, 8))).mean() > 0.98
    np.testing.assert_array_equal(np.sort(index.search(queries[:3], 8)), found[:3])


def test_samples_that_form_no_clusters_are_all_read():
    vectors = unit_norm(np.random.default_rng(0).normal(size=(8000, 48))).astype("f4")
    assert DotIndex.pages_to_read(vectors[page_order(vectors)], 8) == 0


def test_an_index_of_scans_finds_those_at_the_least_sorensen_distance():
    rng = np.random.default_rng(0)
    levels = rng.normal(60 - 35 * np.log10(1 + cdist(rng.uniform(0, 200, (8103, 2)), rng.uniform(0, 200, (60, 2)))), 1)
    known, asked = whole(levels[100:].clip(0)), whole(levels[:100].clip(0))
    known = known[page_order(known.astype("f4"))]
    asked[0], asked[1] = known[-1], 0
    table = np.ascontiguousarray(known.T)
    pages = ScanIndex(table).pages_to_read(10)
    assert pages
    nearest, gaps = ScanIndex(table, pages).search(Readings(asked), 10)
    assert nearest.max() == nearest[0, 0] == len(known) - 1
    assert np.isclose(gaps, np.sort(cdist(asked, known, "braycurtis"))[:, :10], atol=1e-3).mean() > 0.98
