"""Trains a small convolutional network on scikit-learn's handwritten digits, through torch.compile."""

import torch
from sklearn.datasets import load_digits
from torch import nn

EPOCHS, BATCH, HELD_OUT = 8, 64, 389


def main():
    torch.manual_seed(0)
    digits = load_digits()
    order = torch.randperm(len(digits.target))
    images = torch.tensor(digits.images, dtype=torch.float32)[order, None] / 16
    labels = torch.tensor(digits.target)[order]

    network = nn.Sequential(
        nn.Conv2d(1, 16, 3, padding=1, bias=False),
        nn.BatchNorm2d(16),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Dropout(0.1),
        nn.Linear(16 * 4 * 4, 10),
    )

    # With "fallback" off, it would be an error if PyTorch had to run any operator, forward or backward.
    @torch.compile(backend="tilewright", options={"fallback": False})
    def loss_of(images, labels):
        return nn.functional.cross_entropy(network(images), labels)

    optimiser = torch.optim.Adam(network.parameters(), lr=0.01)
    for epoch in range(EPOCHS):
        for batch in (HELD_OUT + torch.randperm(len(labels) - HELD_OUT)).split(BATCH):
            optimiser.zero_grad()
            loss = loss_of(images[batch], labels[batch])
            loss.backward()
            optimiser.step()
        print(f"epoch {epoch + 1}: loss {loss.item():.3f}")

    classify = torch.compile(network.eval(), backend="tilewright", options={"freeze": True})
    with torch.no_grad():
        accuracy = (classify(images[:HELD_OUT]).argmax(1) == labels[:HELD_OUT]).float().mean().item()
    print(f"accuracy on {HELD_OUT} digits that it has not seen: {accuracy:.1%}")
    return accuracy


if __name__ == "__main__":
    main()
