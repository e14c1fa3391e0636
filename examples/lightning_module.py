"""Lightning: training batches are augmented on the device, the same way for any number of workers or ranks."""

import lightning
import torch
from torch.utils.data import DataLoader, TensorDataset

import pointmorph as pm


class Classifier(pm.AugmentOnDevice, lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.augment, self.augment_seed = pm.Augment("pointwolf-modelnet40"), 7
        self.layer = torch.nn.Linear(3, 40)

    def training_step(self, batch: list[torch.Tensor]) -> torch.Tensor:
        points, labels = batch
        return torch.nn.functional.cross_entropy(self.layer(points).amax(1), labels)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters())


if __name__ == "__main__":
    shapes = TensorDataset(torch.rand(64, 1024, 3), torch.randint(40, (64,)))
    trainer = lightning.Trainer(max_epochs=2, logger=False, enable_checkpointing=False, enable_progress_bar=False)
    trainer.fit(Classifier(), DataLoader(pm.WithIds(shapes), batch_size=32, shuffle=True))
    print("steps:", trainer.global_step)
