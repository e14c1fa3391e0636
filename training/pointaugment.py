"""PointAugment: Li, Li, Heng and Fu, "PointAugment: an Auto-Augmentation Framework for Point Cloud Classification",
CVPR 2020. A network that sees each cloud is trained to make it harder to classify, but not much harder.
"""

import torch
from torch import Tensor, nn

from .backbones.base import JoinLayer, head, layers, pooled

_NOISE = 64
_MARGIN = 1.2  # as in the authors' code


class AugmentorNetwork(nn.Module):
    """A PointNet that gives each cloud a rotation, and each of its points a displacement. It starts as the identity.

    Args:
        width: of its pooled features. The paper's is 1,024.
    """

    def __init__(self, width: int = 1024) -> None:
        super().__init__()
        self.local = layers(3, width // 16, width // 16)
        self.deep = layers(width // 16, width // 8, width)
        self.turn = head(width + _NOISE, width // 2, width // 4, 4, dropouts=(0, 0))
        self.join = JoinLayer(width // 16 + 3, width, width // 2)
        self.displace = head(width // 2, width // 16, 3, dropouts=(0,))
        for last in (self.turn[-1], self.displace[-1]):
            for weight in last.parameters():
                nn.init.zeros_(weight)

    def forward(self, points: Tensor) -> Tensor:
        """Draws its noise from torch's generator. Each of the two changes is made to half of the clouds."""
        local = self.local(points)
        features = pooled(self.deep(local), 1)
        turning, displacing = (torch.rand(2, len(points), 1, device=points.device) < 0.5).unbind(0)
        noise = torch.randn(len(points), _NOISE, device=points.device)
        real, vector = (self.turn(torch.cat([features, noise], 1)).float() * turning).split([1, 3], 1)
        real, vector = nn.functional.normalize(torch.cat([real + 1, vector], 1)).unsqueeze(1).split([1, 3], 2)
        twice = 2 * torch.linalg.cross(vector, points)
        turned = points + real * twice + torch.linalg.cross(vector, twice)  # by the unit quaternion
        shifts = self.displace(self.join(torch.cat([local, torch.randn_like(points)], 2), features))
        return turned + shifts.float() * displacing.unsqueeze(2)


def augmentor_loss(augmented: Tensor, original: Tensor, confidence: Tensor) -> Tensor:
    """The authors' loss, from each cloud's two cross-entropies and its true class's probability before."""
    allowed = _MARGIN * confidence.exp() * original
    return (augmented + (1 - (augmented - allowed).clamp(max=20).exp()).abs()).mean()
