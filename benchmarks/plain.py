"""The baselines: the papers' methods as a notebook would have them, in NumPy, scikit-learn and float32 PyTorch.

They share no code with csiloc, so that neither can flatter the other.
"""

from itertools import combinations, pairwise

import numpy as np
from sklearn.decomposition import PCA
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline

BATCH_SIZES = (128, 256, 512, 1024, 2048)
EPOCHS_PER_SIZE = 20
MEMBERS = 11


def sections(size: int) -> tuple[list[tuple[int, int]], int]:
    """The index ranges, and the degree."""
    if size < 192:
        return [(0, size)], 9
    return [
        (start * size // 924, stop * size // 924) for start, stop in ((0, 242), (220, 473), (451, 704), (682, 924))
    ], 6


def polyfit_line(spectra: np.ndarray) -> np.ndarray:
    """`numpy.polyfit` on each section of one spectrum, or of each column."""
    size = len(spectra)
    bounds, degree = sections(size)
    line, total = np.zeros(spectra.shape), np.zeros(size)
    for start, stop in bounds:
        x = np.linspace(-1, 1, stop - start)
        weight = np.minimum(np.arange(stop - start), np.arange(stop - start)[::-1]) + 0.5
        line[start:stop] += ((np.vander(x, degree + 1) @ np.polyfit(x, spectra[start:stop], degree)).T * weight).T
        total[start:stop] += weight
    return (line.T / total).T


class Slopes:
    """The whole fit as one matrix."""

    def __init__(self, size: int) -> None:
        self.smoothing = polyfit_line(np.eye(size)).T.astype("f4")
        count = min(66, size)
        self.matrix = np.diff(self.smoothing[:, np.arange(count) * size // count])

    def __call__(self, csi: np.ndarray) -> np.ndarray:
        return (np.abs(csi).reshape(-1, len(self.matrix)) @ self.matrix).reshape(len(csi), -1)

    def augmented(self, csi: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        magnitude = np.abs(csi).reshape(-1, len(self.matrix))
        line = magnitude @ self.smoothing
        line += 2 * np.abs(magnitude - line).std(1, keepdims=True) * rng.standard_normal(line.shape, "f4")
        return (line @ self.matrix).reshape(len(csi), -1)


def nearest(features: np.ndarray, position: np.ndarray) -> KNeighborsRegressor:
    return KNeighborsRegressor(1).fit(features, position)


def train_mlp(features: np.ndarray, position: np.ndarray, seed: int = 0, epochs_per_size: int = EPOCHS_PER_SIZE):
    """5 x 512 with Adam at 5e-4. Returns a function that predicts."""
    import torch
    from torch import nn

    torch.manual_seed(seed)
    mean, scale, centre = features.mean(0), features.std(), position.mean(0)
    x, y = torch.tensor((features - mean) / scale), torch.tensor(position - centre, dtype=torch.float32)
    hidden = [layer for pair in pairwise([x.shape[1]] + [512] * 5) for layer in (nn.Linear(*pair), nn.ReLU())]
    network = nn.Sequential(*hidden, nn.Linear(512, y.shape[1]))
    optimizer = torch.optim.Adam(network.parameters(), 5e-4)
    for size in np.repeat(BATCH_SIZES, epochs_per_size):
        for rows in torch.randperm(len(x)).split(int(size)):
            optimizer.zero_grad()
            (network(x[rows]) - y[rows]).norm(dim=1).mean().backward()
            optimizer.step()
    return lambda queries: network(torch.tensor((queries - mean) / scale)).detach().numpy() + centre


def ensemble_estimates(features, augmented, position, queries, members: int) -> np.ndarray:
    """(members, queries, axes). Member i adds an augmented copy of 10 i % of the samples."""
    estimates = []
    for member in range(members):
        rng = np.random.default_rng(member)
        rows = rng.permutation(len(features))[: len(features) * member // 10]
        labels = np.vstack([position, rng.normal(position[rows], 0.01 / 3)])
        estimates.append(train_mlp(np.vstack([features, augmented[rows]]), labels, member)(queries))
    return np.array(estimates)


def hybrids(sweeps: np.ndarray, fit_rows: np.ndarray) -> dict[str, np.ndarray]:
    """The seven combinations for (samples, points) sweeps, each block at unit total variance on `fit_rows`."""
    coherence = np.fft.ifft(np.abs(np.fft.fft(sweeps, 2 * sweeps.shape[1])) ** 2)[:, : sweeps.shape[1]]
    blocks = {
        "RSS": 10 * np.log10(np.mean(np.abs(sweeps) ** 2, 1, keepdims=True)),
        "CTF": np.hstack([sweeps.real, sweeps.imag]),
        "FCF": np.hstack([coherence.real, coherence.imag]),
    }
    blocks = {name: (block / np.sqrt(block[fit_rows].var(0).sum())).astype("f4") for name, block in blocks.items()}
    chosen = (names for count in (1, 2, 3) for names in combinations(blocks, count))
    return {"+".join(names): np.hstack([blocks[name] for name in names]) for names in chosen}


def classifier(features: np.ndarray, environment: np.ndarray, components: int | None = None) -> Pipeline:
    projection = PCA(components, random_state=0) if components else None
    return make_pipeline(projection, KNeighborsClassifier(1)).fit(features, environment)
