import numpy as np
import pytest
from sklearn.base import clone
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline

from csiloc.features.delays import Coherent, Profile
from csiloc.features.legendre import Covariance, Envelope, Legendre, Normalized, Shape
from csiloc.features.polynomial import SectionedFit, section_bounds
from csiloc.features.slopes import Slopes, scatter_width
from csiloc.features.sweeps import CTF, FCF, RSS, Magnitudes, hybrids

PAPER_SECTIONS = [(0, 242), (220, 473), (451, 704), (682, 924)]


def grid(size):
    return np.linspace(-0.5, 0.5, size) if size > 1 else np.zeros(1)


def channels(shape, seed=0, noise=0.0):
    rng = np.random.default_rng(seed)
    gains = rng.normal(size=(*shape[:-1], 3, 2)) @ [1, 1j]
    clean = gains @ np.exp(-2j * np.pi * np.outer([0, 0.4, 0.9], grid(shape[-1])))
    return (clean + noise * rng.normal(size=(*shape, 2)) @ [1, 1j]).astype(np.complex64)


def every_feature(csi):
    band = grid(csi.shape[-1])
    legendre = Legendre.suited_to(csi, band)
    features = [
        Slopes(band),
        Slopes(band, (4, 8)),
        Slopes(band, augmented=0),
        RSS(),
        CTF(),
        FCF(),
        CTF(True),
        FCF(True),
    ]
    features += [
        legendre,
        Envelope(legendre),
        Shape(legendre),
        Profile.suited_to(csi, band),
        Coherent.suited_to(csi, band),
    ]
    features += [Normalized(Envelope(legendre), csi.shape[1]), Normalized(Envelope(legendre), 1), Magnitudes()]
    return features + [Covariance(legendre)] * (csi.shape[2] > 1)


def test_sections_are_the_papers():
    assert section_bounds(924, 4) == PAPER_SECTIONS


def test_slopes_match_polyfit_of_each_spectrum():
    csi = channels((3, 1, 2, 924), noise=0.1)
    expected = []
    for spectrum in np.abs(csi).reshape(-1, 924):
        line, previous_stop = np.zeros(924), 0
        for start, stop in PAPER_SECTIONS:
            x = np.linspace(-1, 1, stop - start)
            fitted = np.polyval(np.polyfit(x, spectrum[start:stop], 6), x)
            ramp = np.ones(stop - start)
            if overlap := previous_stop - start:
                ramp[:overlap] = (np.arange(overlap) + 0.5) / overlap
            line[start:stop] = (1 - ramp) * line[start:stop] + ramp * fitted
            previous_stop = stop
        expected.append(np.diff(line[::14]))
    np.testing.assert_allclose(Slopes(grid(924)).transform(csi), np.reshape(expected, (3, 130)), atol=2e-5)


@pytest.mark.parametrize("settings", [{}, {"degree": (4, 8)}, {"sections": 1}, {"augmented": 0}])
@pytest.mark.parametrize("form", [np.asarray, np.abs])
def test_slopes_are_the_same_with_samples_on_the_fastest_axis(settings, form):
    csi, slopes = form(channels((150, 2, 3, 500), noise=0.1)), Slopes(grid(500), **settings)
    close = np.isclose(slopes.transform(np.asfortranarray(csi)), slopes.transform(csi), rtol=0, atol=2e-5)
    # Rounding may tip the choice between two degrees that fit equally well.
    assert close.mean() > 0.998 if "degree" in settings else close.all()


@pytest.mark.parametrize("degree", [4, 6, 8])
def test_chosen_degree_is_the_true_one_not_the_highest(degree):
    rng = np.random.default_rng(degree)
    spectra = np.polynomial.legendre.legval(2 * grid(200), np.ones(degree + 1)) + rng.normal(0, 0.05, (100, 200))
    _, kept = SectionedFit(grid(200), (4, 8), 1).coefficients(spectra.astype(np.float32))
    assert (kept.sum(1) == degree + 1).mean() > 0.9


def test_augmentation_equals_scattering_every_subcarrier_and_fitting_again():
    one = np.abs(channels((1, 1, 1, 240), noise=0.2))
    plain, rng = Slopes(grid(240), points=20), np.random.default_rng(0)
    line = plain.polynomial.line(one)
    literal = plain.transform((line + scatter_width(one, line) * rng.normal(size=(600, 1, 1, 240))).astype("f4"))
    augmenter = clone(plain)
    quick = np.vstack([augmenter.set_params(augmented=seed).transform(one) for seed in range(600)])
    np.testing.assert_allclose(quick.std(0), literal.std(0), rtol=0.16)
    np.testing.assert_allclose(quick.mean(0), literal.mean(0), atol=0.2 * literal.std(0).max())


def test_fcf_and_rss_follow_their_definitions():
    csi = channels((2, 1, 1, 25), noise=0.3)
    sweep = csi[1, 0, 0]
    expected = [(sweep[: 25 - shift] * sweep[shift:].conj()).sum() for shift in range(25)]
    np.testing.assert_allclose(FCF().transform(csi)[1].view(np.complex64), expected, atol=1e-3)
    assert RSS().transform(csi)[1, 0] == pytest.approx(10 * np.log10(np.mean(np.abs(sweep) ** 2)), abs=1e-4)
    assert len(hybrids()) == 7
    assert sum(feature.transform(csi).shape[1] for feature in hybrids(scalars=True)["RSS+CTF+FCF"]) == 5


@pytest.mark.parametrize("shape", [(5, 1, 1, 1), (5, 2, 1, 2), (5, 1, 3, 1), (5, 3, 3, 30), (5, 1, 64, 100)])
def test_features_are_finite_and_depend_on_their_own_sample_alone(shape):
    csi = channels(shape, noise=0.1)
    csi[0, 0] = 0
    for feature in every_feature(csi):
        together = feature.transform(csi)
        assert np.isfinite(together).all(), feature.name
        for copy in (np.asfortranarray(csi), np.vstack([csi[:3], 2 * csi[3:]])):
            np.testing.assert_allclose(feature.transform(copy)[:3], together[:3], atol=2e-3, err_msg=feature.name)


@pytest.mark.parametrize("kind", [Envelope, Covariance, Shape])
def test_packet_phase_and_timing_cancel(kind):
    csi, rng = channels((20, 2, 4, 128)), np.random.default_rng(1)
    offsets = np.exp(2j * np.pi * (rng.random((20, 2, 1, 1)) + rng.uniform(-30, 30, (20, 2, 1, 1)) * grid(128)))
    feature = kind(Legendre.suited_to(csi, grid(128)))
    np.testing.assert_allclose(feature.transform((csi * offsets).astype("c8")), feature.transform(csi), atol=2e-3)


def test_rephased_values_equal_those_of_rephased_channels():
    csi = channels((6, 2, 3, 40), noise=0.1)
    turn = np.exp(1j * np.random.default_rng(2).uniform(0, 7, (6, 2, 3))).astype(np.complex64)
    for feature in every_feature(csi):
        if getattr(feature, "augmented", None) is None:
            expected = feature.transform(csi * turn[..., None])
            np.testing.assert_allclose(feature.rephased(feature.transform(csi), turn), expected, atol=2e-3)


def test_amplified_and_thinned_values_equal_those_of_such_channels():
    csi, decibels = channels((6, 3, 2, 40), noise=0.1), np.linspace(-8, 8, 6)
    lost = np.eye(3, dtype=bool)[np.arange(6) % 3]
    louder = csi * (10 ** (decibels / 20)).astype("f4")[:, None, None, None]
    for feature in every_feature(csi):
        if getattr(feature, "augmented", None) is None:
            values = feature.transform(csi)
            for quick, changed in (
                (feature.amplified(values, decibels), louder),
                (feature.without(values, lost), csi * ~lost[..., None, None]),
            ):
                np.testing.assert_allclose(
                    quick, feature.transform(changed), atol=2e-3, rtol=1e-3, err_msg=feature.name
                )


def test_features_share_a_name_only_if_they_share_their_parameters():
    band = grid(40)
    profiles = [Profile(band, np.arange(8.0) + shift) for shift in (0, 0, 1)]
    assert profiles[0].name == profiles[1].name != profiles[2].name
    assert Slopes(band).name != Slopes(band**3).name != Slopes(band**3).set_params(points=5).name


def test_features_work_in_a_scikit_learn_pipeline(tiny):
    csi = tiny.channels()
    pipeline = make_pipeline(Slopes(grid(csi.shape[-1])), KNeighborsRegressor(1)).fit(csi, tiny.position)
    np.testing.assert_allclose(pipeline.predict(csi[:5]), tiny.position[:5])
