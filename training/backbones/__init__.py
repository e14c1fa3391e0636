"""Classifiers and part segmenters. Each maps points [B, N, 3] to logits, [B, C] or [B, N, P]."""

from .base import Backbone, Prediction
from .dgcnn import DGCNN, DGCNNSegmenter, SmallDGCNN, SmallDGCNNSegmenter
from .pointnet import PointNet, PointNetSegmenter, SmallPointNet, SmallPointNetSegmenter
from .pointnet2 import PointNet2, PointNet2Segmenter

__all__ = ["BACKBONES", "Backbone", "Prediction", "make_backbone"]

BACKBONES = {
    "pointnet": (PointNet, PointNetSegmenter),
    "pointnet-small": (SmallPointNet, SmallPointNetSegmenter),
    "pointnet++": (PointNet2, PointNet2Segmenter),
    "dgcnn": (DGCNN, DGCNNSegmenter),
    "dgcnn-small": (SmallDGCNN, SmallDGCNNSegmenter),
}


def make_backbone(name: str, classes: int, parts: int | None = None) -> Backbone:
    """A classifier; or with `parts` a segmenter, which also takes each cloud's class."""
    classifier, segmenter = BACKBONES[name]
    return classifier(classes) if parts is None else segmenter(classes, parts)
