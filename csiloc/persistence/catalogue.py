"""Model format 2: every part that a file may hold, by its tag.

Tags and field names are the format, and never change within a version. Classes and attributes may: a field is
written `name=attribute` where the two differ by more than a trailing underscore. Each field's type is its
attribute's annotation. `-attribute` is not stored with its part. A class is imported only when a file names its tag.
"""

from typing import NamedTuple


class Part(NamedTuple):
    home: str
    """`module:Class`, within csiloc."""
    fields: str


_NETWORK = "arrays width steps reach seed centre scale front weights"
_RECOGNIZER = "arrays classes places hearing scaler fingerprints counts"
_SCHEDULE = "layers width learning_rate epochs batch_sizes seed"

PARTS = {
    # The model
    "model": Part(
        "inference.model:Model",
        "layout environments router sites calibration seen zones zoner bursts tracking held_out about "
        "reference left_out",
    ),
    "layout": Part("layout:Layout", "shape is_complex frequency usable has_levels array_names"),
    "site": Part(
        "inference.site:Site",
        "members lead combiner scale extent origin early_exit novelty useful_radius zone_map places",
    ),
    "member": Part("inference.member:Member", "name features estimator offset"),
    "early-exit": Part("inference.site:EarlyExit", "limit scale"),
    "classifier": Part("inference.classifier:Classifier", "members weights sharpness confident"),
    "zone-map": Part("inference.classifier:ZoneMap", "places shares"),
    "burst-fusion": Part("inference.bursts:BurstFusion", "rule factor size"),
    "tracking": Part(
        "inference.tracking.parameters:TrackingParameters",
        "interval speed steadiness resting kernel estimate_share estimate_width clutter echo live smoothed",
    ),
    "track-readout": Part("inference.tracking.parameters:Readout", "lead pull radius"),
    "held-out": Part("inference.model:HeldOutRecord", "ids estimate zone unit_name"),
    # Combining members, and their uncertainty
    "mixing-rule": Part("ensemble.mixing:Mixer", "rule errors power"),
    "stacking": Part("ensemble.stacking:Stacker", "grain centre scale slopes bias"),
    "pooling": Part("ensemble.pooling:Pool", "grain centre scale slopes"),
    "soft-pooling": Part("ensemble.pooling:SoftPool", "grain centre scale slopes"),
    "error-scale": Part("uncertainty.conformal:ErrorScale", "centre slopes offset"),
    "novelty-detector": Part("uncertainty.novelty:NoveltyDetector", "features subspaces limits"),
    "drift-reference": Part("uncertainty.drift.reference:Reference", "shapes levels unit group cell"),
    "subspace": Part("uncertainty.novelty:Subspace", "projection axes precision"),
    # Features
    "slopes": Part("features.slopes:Slopes", "grid degree sections points differences augmented"),
    "rss": Part("features.sweeps:RSS", ""),
    "magnitudes": Part("features.sweeps:Magnitudes", ""),
    "ctf": Part("features.sweeps:CTF", "scalar"),
    "fcf": Part("features.sweeps:FCF", "scalar"),
    "legendre": Part("features.legendre:Legendre", "grid terms arrays antennas is_complex"),
    "envelope": Part("features.legendre:Envelope", "source"),
    "covariance": Part("features.legendre:Covariance", "source"),
    "shape": Part("features.legendre:Shape", "source"),
    "normalized": Part("features.legendre:Normalized", "source arrays"),
    "delay-profile": Part("features.delays:Profile", "grid delays"),
    "coherent": Part("features.delays:Coherent", "grid slope"),
    "bands": Part("features.bands:Bands", "bands each_antenna"),
    "antenna-levels": Part("features.bands:AntennaLevels", "logged"),
    "selectivity": Part("features.bands:Selectivity", ""),
    "pair-products": Part("features.pairs:Products", "arrays antennas bands"),
    "pair-coherence": Part("features.pairs:Coherence", "source orders"),
    "neighbour-phases": Part("features.pairs:NeighbourPhases", "source order"),
    "phase-curves": Part("features.pairs:PhaseCurves", "source"),
    "first-antennas": Part("features.antennas:FirstAntennas", "feature arrays antennas augmented"),
    "real-imaginary": Part("features.antennas:RealImaginary", ""),
    "custom-feature": Part("estimators.custom:CustomFeature", "path params"),
    "levels": Part("features.levels:Levels", ""),
    # Estimators, and what they are built from
    "projection": Part("estimators.projection:Projection", "components whitening means gains axes"),
    "whitener": Part("estimators.snapshots:Whitener", "matrix"),
    "index": Part("estimators.neighbours.knn:Index", "vectors"),
    "discriminant": Part("estimators.neighbours.discriminant:Discriminant", "mean axes"),
    "knn": Part("estimators.neighbours.knn:NearestNeighbours", "k components whitening projection index targets"),
    "multi-view-knn": Part(
        "estimators.neighbours.matcher:Matcher", "arrays components classes metrics vectors targets patches pages"
    ),
    "kernel-ridge": Part(
        "estimators.kernel_ridge:KernelRidge",
        "components most_centres=centres classes projection centres=centres_ mean sharpness loadings",
    ),
    "block-scaler": Part("estimators.places.base:Scaler", "means gains"),
    "nearest-places": Part("estimators.places.recognition:NearestPlaces", f"{_RECOGNIZER} power"),
    "kernel-classifier": Part("estimators.places.recognition:KernelClassifier", f"{_RECOGNIZER} ridge loadings"),
    "trend-map": Part("estimators.places.trend_map:TrendMap", "arrays classes places hearing centres whiteners maps"),
    "forest": Part(
        "estimators.forest:Forest",
        "trees tried bag repeats most_rows classes seed roots splits thresholds children labels targets bounds",
    ),
    "mlp": Part("estimators.neural.mlp:MLP", f"{_SCHEDULE} projection centre scale weights"),
    "beam-mlp": Part("estimators.neural.mixup:BeamMLP", f"{_NETWORK} whitener"),
    "mixup-mlp": Part("estimators.neural.mixup:MixupMLP", f"{_NETWORK} projection"),
    "channel-map": Part(
        "estimators.physical.channel_map:ChannelMap",
        "arrays components whitening whitener unexplained length noise step spanned anchors expansion sure",
    ),
    "multipath": Part(
        "estimators.physical.multipath:MultipathModel", "frequency waves centre gain unexplained whitening index places"
    ),
    "reception": Part("estimators.scans.readings:Reception", "columns sensitivity"),
    "radio-map": Part("estimators.scans.radio_map:RadioMap", "seed reception points level chance variance"),
    "scan-knn": Part(
        "estimators.scans.matcher:ScanMatcher", "examples classes seed reception scans targets pages reach weights"
    ),
    "scan-mlp": Part("estimators.scans.network:ScanNetwork", "width steps classes seed reception centre scale weights"),
    "custom-estimator": Part("estimators.custom:CustomEstimator", "path params seed projection archive neighbours"),
    "cnn": Part("studies.learners.cnn:CNN", f"antennas {_SCHEDULE} gain centre scale filters weights"),
    "decision-tree": Part(
        "studies.learners.classifiers:DecisionTree", "components projection children axis threshold votes"
    ),
    "svm": Part(
        "studies.learners.classifiers:SVM", "components penalty projection gamma vectors weights offsets bounds classes"
    ),
    # The evidence that is registered with a member
    "evidence": Part(
        "recipes.members:Fitted",
        "spec -member layout environments zones origin unit_name trained_on held_rows held_out case prediction "
        "metrics curves seconds",
    ),
    "member-spec": Part(
        "recipes.members:MemberSpec",
        "name task features estimator validation refit neighbours augmentation label_noise seed chosen_by newest_only",
    ),
    "task": Part("selection.dataset:Task", "kind environment"),
    "cross-validation": Part("selection.folds:CrossValidation", "folds without perturbed"),
    "prediction": Part("estimators.base:Prediction", "estimate points weights uncertainty"),
}
