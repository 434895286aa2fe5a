"""A torchvision training loop with DataLoader workers. It knows nothing of tracing."""

import os
import sys

import torch
import torchvision


def augment(image):
    return torchvision.transforms.functional.to_tensor(image).flip(-1)


def train_step(model, optimizer, images, labels):
    optimizer.zero_grad()
    loss = torch.nn.functional.cross_entropy(model(images), labels)
    loss.backward()
    optimizer.step()
    return loss.detach()


def main(device):
    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
    torch.use_deterministic_algorithms(True, warn_only=True)
    torch.manual_seed(0)
    model = torchvision.models.resnet18(num_classes=10).to(device)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    data = torchvision.datasets.FakeData(48, (3, 64, 64), transform=augment)
    for images, labels in torch.utils.data.DataLoader(data, batch_size=8, num_workers=2):
        print(train_step(model, optimizer, images.to(device), labels.to(device)).item().hex())


if __name__ == "__main__":
    main(sys.argv[1])
